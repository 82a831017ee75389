package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/schedclient"
)

var (
	keyShape = regexp.MustCompile(`^[\w.+=/-]{1,255}$`)
	// The stock client names these files for their project.
	namedForProject = regexp.MustCompile(`^(?:account|sched_request|sched_reply)_(.+\..+)\.xml$`)
)

var errNoURL = usagef("give the project's URL, or with --key-file an account file of the stock client, which holds it")

// takeKey completes an order with the account key and, if it has none, the URL. It never repeats in an error what it was given.
func takeKey(cmd *cobra.Command, o *api.Attach, file string) (err error) {
	text := cmp.Or(o.Key, os.Getenv(keyVariable))
	switch {
	case file == "-":
		text, err = textfile.Decode(cmd.InOrStdin(), textfile.MB)
	case file != "":
		text, err = textfile.Read(file, textfile.MB)
	case o.Key == "" && len(o.Trust) > 0 && text == "":
		return nil // an attached project keeps its key
	case text == "":
		return usagef("name your account with --key, --key-file, --email or $%s", keyVariable)
	}
	if err != nil {
		return err
	}
	if o.Key = strings.TrimSpace(text); strings.Contains(text, "<authenticator") {
		if o.URL = cmp.Or(o.URL, urlInAccount(text)); o.URL == "" {
			return errNoURL
		}
		if err := keyInMarkup(o, text, file); err != nil {
			return err
		}
	}
	if o.URL == "" {
		return errNoURL
	}
	if !keyShape.MatchString(o.Key) {
		return errors.New("that is not an account key: one is a single word of letters and digits, on the project's site under your account")
	}
	return nil
}

// urlInAccount returns the project that an account file is for, or "".
func urlInAccount(text string) string {
	doc, _ := boincxml.Parse(text, "account")
	url, _ := schedclient.MasterURL(doc.Root.Child("master_url").Text())
	return url
}

// keyInMarkup takes the key that one of BOINC's files holds for the order's project, and refuses another's.
func keyInMarkup(o *api.Attach, text, file string) error {
	doc, err := boincxml.Parse(text, "")
	if err != nil {
		return err
	}
	bare := func(address string) string { return strings.Replace(address, "://www.", "://", 1) }
	var owners []string
	for queue := []*boincxml.Element{doc.Root}; len(queue) > 0; queue = queue[1:] {
		e := queue[0]
		queue = slices.AppendSeq(queue, e.Children())
		if e.Child("authenticator") == nil {
			continue
		}
		owner, _ := schedclient.MasterURL(cmp.Or(e.Child("master_url"), e.Child("url")).Text())
		folder := path.Base(strings.ReplaceAll(e.Child("project_dir").Text(), `\`, "/"))
		if m := namedForProject.FindStringSubmatch(filepath.Base(file)); m != nil {
			folder = m[1]
		}
		switch {
		case strings.HasPrefix(e.Name, "acct_mgr"):
			owners = append(owners, "an account manager")
		case owner != "" && !appconfig.SameProject(bare(owner), bare(o.URL)):
			owners = append(owners, owner)
		case owner == "" && folder != "." && !strings.EqualFold(strings.TrimPrefix(folder, "www."), boinc.ProjectDirName(bare(o.URL))):
			owners = append(owners, folder)
		default:
			// The key has gone by https so far.
			o.Key, o.URL = e.Child("authenticator").Text(), schedclient.Secured(o.URL, schedclient.SecureHost(owner))
			return nil
		}
	}
	if owners == nil {
		return nil // and what it holds is not shaped like a key
	}
	return fmt.Errorf("that is the key for %s, and is not sent to %s; attach the one, or give the key of the other", words.And(owners), o.URL)
}
