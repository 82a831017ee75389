// Package codesign makes and checks BOINC's signatures: of application files,
// of a project's next key, and of permissions to upload.
//
// Each is RSA PKCS #1 v1.5, without a DigestInfo, over the hex digits of an
// MD5 sum. That is weak by today's standards, and it is what servers send.
package codesign

import (
	"crypto/md5"
	"crypto/rand"
	"crypto/rsa"
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
)

// The key format has room for exactly one size.
const (
	keyBits  = 1024
	keyBytes = keyBits / 8
)

// The ways in which a signature is refused.
var (
	ErrUnsigned     = errors.New("there is no signature")
	ErrBadSignature = errors.New("the signature was not made with the project's key")
)

// Sum returns the MD5 sum of data in hex, which is what gets signed.
func Sum(data []byte) string { return fmt.Sprintf("%x", md5.Sum(data)) }

// Key is a project's public key.
type Key struct{ rsa rsa.PublicKey }

// ParseKey reads a key as a reply or a key file gives it.
func ParseKey(text string) (*Key, error) {
	fields := strings.Fields(text)
	if len(fields) == 0 || fields[0] != strconv.Itoa(keyBits) {
		return nil, fmt.Errorf("the key does not start with its size, %d bits", keyBits)
	}
	raw, err := parseHex(fields[1:], 2*keyBytes)
	if err != nil {
		return nil, fmt.Errorf("the key is damaged: %w", err)
	}
	n, e := new(big.Int).SetBytes(raw[:keyBytes]), new(big.Int).SetBytes(raw[keyBytes:])
	if n.BitLen() != keyBits || e.BitLen() < 2 || e.BitLen() > 31 {
		return nil, errors.New("the key is damaged: its modulus or exponent is out of range")
	}
	return &Key{rsa.PublicKey{N: n, E: int(e.Int64())}}, nil
}

// String returns the key's text, without a final line break.
func (k *Key) String() string {
	raw := make([]byte, 2*keyBytes)
	k.rsa.N.FillBytes(raw[:keyBytes])
	big.NewInt(int64(k.rsa.E)).FillBytes(raw[keyBytes:])
	return strconv.Itoa(keyBits) + "\n" + formatHex(raw)
}

// Verify checks the signature of a file whose [Sum] is given.
func (k *Key) Verify(sum, signature string) error {
	fields := strings.Fields(signature)
	if len(fields) == 0 {
		return ErrUnsigned
	}
	raw, err := parseHex(fields, keyBytes)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrBadSignature, err)
	}
	if rsa.VerifyPKCS1v15(&k.rsa, 0, []byte(sum), raw) != nil {
		return ErrBadSignature
	}
	return nil
}

// VerifyCertificate checks a permission to upload up to maxBytes under a name.
func (k *Key) VerifyCertificate(name string, maxBytes float64, certificate string) error {
	return k.Verify(certificateSum(name, maxBytes), certificate)
}

// Pin returns the text of the key to trust after a reply that offered one, or
// none. The first key is taken on trust; a later one needs the signature of
// the pinned one. With an error, the result is still the pinned key.
func Pin(pinned, offered, signature string) (string, error) {
	// The server compares the text that we echo with its own, so it is kept as it came.
	offered = strings.Clone(strings.TrimSpace(offered))
	if offered == "" {
		return pinned, nil
	}
	next, err := ParseKey(offered)
	if err != nil {
		return pinned, err
	}
	if pinned == "" {
		return offered, nil
	}
	old, err := ParseKey(pinned)
	if err == nil && !old.rsa.Equal(&next.rsa) {
		err = old.Verify(Sum([]byte(offered)), signature)
	}
	if err != nil {
		return pinned, fmt.Errorf("the project's new code-signing key is refused: %w", err)
	}
	return offered, nil
}

// Signer holds a private key, as a project does.
type Signer struct{ rsa *rsa.PrivateKey }

// NewSigner makes a fresh key.
func NewSigner() (*Signer, error) {
	key, err := rsa.GenerateKey(rand.Reader, keyBits)
	if err != nil {
		return nil, err
	}
	return &Signer{key}, nil
}

// Key returns the public half.
func (s *Signer) Key() *Key { return &Key{s.rsa.PublicKey} }

// Sign returns the signature of a file's content.
func (s *Signer) Sign(content []byte) string { return s.sign(Sum(content)) }

// Endorse returns the signature that lets next replace the signer's key.
func (s *Signer) Endorse(next *Key) string { return s.Sign([]byte(next.String())) }

// Certify returns a permission to upload up to maxBytes under a name.
func (s *Signer) Certify(name string, maxBytes float64) string {
	return s.sign(certificateSum(name, maxBytes))
}

func (s *Signer) sign(sum string) string {
	raw, err := rsa.SignPKCS1v15(nil, s.rsa, 0, []byte(sum))
	if err != nil {
		panic(err) // only for a message longer than the key, which a sum never is
	}
	return formatHex(raw)
}

func certificateSum(name string, maxBytes float64) string {
	return Sum(fmt.Appendf(nil, "<name>%s</name><max_nbytes>%.0f</max_nbytes>", name, maxBytes))
}

func parseHex(lines []string, wantBytes int) ([]byte, error) {
	raw, err := hex.DecodeString(strings.TrimSuffix(strings.Join(lines, ""), "."))
	if err == nil && len(raw) != wantBytes {
		err = fmt.Errorf("it has %d bytes, not %d", len(raw), wantBytes)
	}
	return raw, err
}

func formatHex(raw []byte) string {
	var b strings.Builder
	for line := range slices.Chunk(raw, 32) {
		fmt.Fprintf(&b, "%x\n", line)
	}
	return b.String() + "."
}
