// Command fetchagent asks BOINC projects for work that each GPU can run, and
// explains what comes back.
package main

import "github.com/fetchagent/fetchagent/internal/cli"

func main() { cli.Main() }
