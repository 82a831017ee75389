// Package browsertest drives Chromium, for the tests that need a real browser.
package browsertest
