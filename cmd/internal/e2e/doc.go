// Package e2e tests the built countersign binary as people meet it: through the
// messengers, the command line and signals.
//
// It holds only tests. Each has a home of its own, and loopback test servers for the
// model, Telegram, Rocket.Chat and the target of http_request. A test begins with
// start, or with newInstance if something must be set up before the service runs.
package e2e
