package codesign

import (
	"errors"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
)

func recorded(t *testing.T, name string) string {
	return sharedtest.Read(t, sharedtest.Sample(t, "recordings/lifecycle/"+name))
}

func recordedKey(t *testing.T, name string) *Key {
	text := recorded(t, "signing/"+name)
	key, err := ParseKey(strings.ReplaceAll(text, "\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	if key.String()+"\n" != text {
		t.Errorf("the key is written as\n%s", key)
	}
	return key
}

func newSigner(t *testing.T) *Signer {
	s, err := NewSigner()
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestARealServersFileSignature(t *testing.T) {
	key := recordedKey(t, "code_sign_public.txt")
	content, signature := recorded(t, "signing/tiny_about_1.00.txt"), recorded(t, "signing/tiny_about_1.00.txt.sig")
	for _, c := range []struct {
		content, signature string
		want               error
	}{
		{content, signature, nil},
		{content + " ", signature, ErrBadSignature},
		{content, signature[2:], ErrBadSignature},
		{content, newSigner(t).Sign([]byte(content)), ErrBadSignature},
		{content, " \n", ErrUnsigned},
	} {
		if err := key.Verify(Sum([]byte(c.content)), c.signature); !errors.Is(err, c.want) {
			t.Errorf("%q signed %.8q: got %v, want %v", c.content, c.signature, err, c.want)
		}
	}
}

func TestCertificates(t *testing.T) {
	_, served, _ := strings.Cut(recorded(t, "http/04-scheduler.reply"), "<xml_signature>")
	served, _, _ = strings.Cut(served, "<")
	const name = "gpu1_0_r1162246108_0"
	signer := newSigner(t)
	for key, certificate := range map[*Key]string{
		recordedKey(t, "upload_public.txt"): served,
		signer.Key():                        signer.Certify(name, 1e5),
	} {
		if err := key.VerifyCertificate(name, 1e5, certificate); err != nil {
			t.Error(err)
		}
		if key.VerifyCertificate(name, 1e6, certificate) == nil {
			t.Error("the certificate also permits a larger file")
		}
	}
}

func TestPin(t *testing.T) {
	first, second := newSigner(t), newSigner(t)
	a, b := first.Key().String(), second.Key().String()
	for name, c := range map[string]struct {
		pinned, offered, signature, want string
		refused                          bool
	}{
		"first":       {"", "\n" + a + "\n", "", a, false},
		"none":        {a, "", "", a, false},
		"same":        {a, a, "", a, false},
		"endorsed":    {a, b, first.Endorse(second.Key()), b, false},
		"unsigned":    {a, b, "", a, true},
		"self-signed": {a, b, second.Endorse(second.Key()), a, true},
		"cut short":   {"", a[:200], "", "", true},
		"all zero":    {"", "1024\n" + strings.Repeat("0", 512), "", "", true},
	} {
		if got, err := Pin(c.pinned, c.offered, c.signature); got != c.want || (err != nil) != c.refused {
			t.Errorf("%s: got %.12q, %v", name, got, err)
		}
	}
}
