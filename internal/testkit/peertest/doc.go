// Package peertest runs the stock BOINC client for tests with the build tag
// "peers". The client only ever runs where loopback is the whole network, so
// it cannot reach a project whose address a test file happens to hold.
//
// It works on Linux, as root or where user namespaces are allowed.
package peertest
