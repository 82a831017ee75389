// Package power tells how the machine is powered, and how long it has slept.
package power
