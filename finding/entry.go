package finding

// Entry is what the manual says of a code.
type Entry struct {
	Code     Code
	Severity Severity
	Meaning  string
}
