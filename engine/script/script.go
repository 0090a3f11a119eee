// Package script keeps the scripts that people have approved.
package script

import "embed"

// Schema is the package's tables.
//
//go:embed migrations
var Schema embed.FS
