// Package compare measures Countersign and a peer, PicoClaw, from the outside.
//
// It holds only tests, and `make bench-peer` runs the measurements. Both programs are
// binaries that the caller names. Each talks to a mock Telegram and a mock model on
// loopback. The mocks check nothing, so they accept both programs alike and take little
// of the machine.
package compare
