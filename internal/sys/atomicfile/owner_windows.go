package atomicfile

import (
	"io/fs"
	"os"
)

// On Windows a file inherits its directory's access list.
func copyOwner(*os.File, fs.FileInfo) error { return nil }
