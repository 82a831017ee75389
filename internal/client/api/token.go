package api

import (
	"crypto/rand"
	"crypto/subtle"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/fetchagent/fetchagent/internal/sys/inuse"
)

// On all but the newest kernels, Landlock lets a confined application connect to any socket. So a caller
// must also know a token, which is the name of an empty file and so takes no room on a full disk.
const tokenPrefix, tokenHeader = "token-", "Fetchagent-Token"

// readToken returns "" if there is none to be seen.
func readToken(dataDir string) string {
	entries, _ := os.ReadDir(filepath.Join(dataDir, ControlDir))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), tokenPrefix) {
			return entry.Name()
		}
	}
	return ""
}

func newToken(dataDir string) (string, error) {
	dir, token := filepath.Join(dataDir, ControlDir), tokenPrefix+rand.Text()
	if old := readToken(dataDir); old != "" {
		return token, inuse.Wait(func() error { return os.Rename(filepath.Join(dir, old), filepath.Join(dir, token)) })
	}
	return token, os.WriteFile(filepath.Join(dir, token), nil, 0o600)
}

func needing(token string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get(tokenHeader)), []byte(token)) != 1 {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
