package workspace

import "os"

// Root returns the folder's handle, for code that must see folders and symlinks as they are.
// It is confined too, but its errors need [Explain].
func (f *Folder) Root() *os.Root { return f.root }

// Explain words a failure of the system about name, without any path of the host.
func Explain(name string, err error) error { return explain(name, err) }

// Sync makes the creation or removal of name durable.
func (f *Folder) Sync(name string) error { return f.syncParents(name) }
