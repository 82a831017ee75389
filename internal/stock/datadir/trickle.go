package datadir

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// A message to a project waits in its folder until it is acknowledged.
var (
	trickleName   = regexp.MustCompile(`^trickle_up_([^/]+)_(\d+)(?:\.sent)?$`)
	trickleHeader = regexp.MustCompile(`^<result_name>(.+)</result_name>\n<time>(\d+)</time>\n`)
)

// IsTrickle reports whether a file of a project's folder is such a message.
func IsTrickle(name string) bool { return trickleName.MatchString(name) }

// Trickle returns the message in a file that [IsTrickle] accepts.
func Trickle(name, text string) wire.Trickle {
	m := trickleName.FindStringSubmatch(name)
	return wire.Trickle(fmt.Sprintf("<result_name>%s</result_name>\n<time>%s</time>\n%s", boincxml.Escape(m[1]), m[2], text))
}

// TrickleFiles undoes [Trickle]. Messages of one second get the following ones, so that each has a name.
func TrickleFiles(messages []wire.Trickle) map[string][]byte {
	files := map[string][]byte{}
	for _, message := range messages {
		m := trickleHeader.FindStringSubmatch(string(message))
		if m == nil {
			continue
		}
		for at, _ := strconv.Atoi(m[2]); ; at++ {
			if name := fmt.Sprintf("trickle_up_%s_%d", strings.ReplaceAll(boincxml.Unescape(m[1]), "/", "_"), at); files[name] == nil {
				files[name] = []byte(message[len(m[0]):])
				break
			}
		}
	}
	return files
}
