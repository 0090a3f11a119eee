package archive

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// A mount is a file or folder on the disk, and its name in the archive. The tree itself is
// one, and so is each place outside it that a followed link leads to.
type mount struct{ real, name string }

// mounts stores each real path once, so that what two links shared is shared after a restore too.
type mounts struct {
	tree Tree
	// names is by real path, and reals by name.
	names, reals map[string]string
}

// A candidate is a link that may be followed.
type candidate struct {
	mount
	folder bool
	// direct is false for a link that leads out by way of another.
	direct bool
}

// findMounts goes through the tree level by level. Within a level, outer folders come first,
// so that a folder inside another one stays inside it.
func findMounts(ctx context.Context, t Tree) (*mounts, error) {
	top, err := filepath.EvalSymlinks(t.Dir)
	if err != nil {
		return nil, err
	}
	m := &mounts{tree: t, names: map[string]string{top: ""}, reals: map[string]string{"": top}}
	level := []mount{{real: top}}
	for depth := 0; len(level) > 0 && depth < maxDepth; depth++ {
		var next []mount
		var links []candidate
		for _, dir := range level {
			if ctx.Err() != nil {
				return nil, context.Cause(ctx)
			}
			folders, found := m.search(dir)
			next, links = append(next, folders...), append(links, found...)
		}
		slices.SortStableFunc(links, func(a, b candidate) int { return cmp.Compare(a.rank(), b.rank()) })
		for _, link := range links {
			if _, stored := m.nameOf(link.real); stored {
				continue
			}
			m.names[link.real], m.reals[link.name] = link.name, link.real
			if link.folder && t.Search(link.name) {
				next = append(next, link.mount)
			}
		}
		level = next
	}
	return m, nil
}

func (c candidate) rank() int {
	if c.direct {
		return 2 * len(c.real)
	}
	return 2*len(c.real) + 1
}

// search returns the folders to search next, and the links that may be followed. The later walk reports what cannot be read.
func (m *mounts) search(dir mount) (folders []mount, links []candidate) {
	entries, _ := os.ReadDir(dir.real)
	for _, entry := range entries {
		at, name := filepath.Join(dir.real, entry.Name()), path.Join(dir.name, entry.Name())
		switch {
		case m.tree.Skip(name):
		case entry.IsDir() && m.tree.Search(name):
			folders = append(folders, mount{at, name})
		case entry.Type() == fs.ModeSymlink:
			if link, ok := resolve(at, name); ok && m.tree.Follow(name, link.folder) {
				links = append(links, link)
			}
		}
	}
	return folders, links
}

func resolve(at, name string) (candidate, bool) {
	target, err := os.Readlink(at)
	if err != nil {
		return candidate{}, false
	}
	real, err := filepath.EvalSymlinks(at)
	if err != nil {
		return candidate{}, false
	}
	info, err := os.Stat(real)
	if err != nil {
		return candidate{}, false
	}
	return candidate{mount{real, name}, info.IsDir(), firstHop(filepath.Dir(at), target) == real}, true
}

// firstHop returns the path that a link in dir names, with the links on the way resolved, but not one at its end.
// It is "" if there is no telling.
func firstHop(dir, target string) string {
	if !filepath.IsAbs(target) {
		target = dir + "/" + target
	}
	// Cleaning it first would take ".." after a link to the wrong place.
	parent, base := filepath.Split(strings.TrimRight(target, "/"))
	if real, err := filepath.EvalSymlinks(cmp.Or(parent, "/")); err == nil {
		parent = real
	} else if strings.Contains(parent, "/../") {
		return ""
	}
	return filepath.Join(parent, base)
}

// nameOf returns the name under which a real path is in the archive, if it is.
func (m *mounts) nameOf(real string) (string, bool) {
	for dir := real; ; dir = filepath.Dir(dir) {
		if top, mounted := m.names[dir]; mounted {
			name := path.Join(top, strings.TrimPrefix(real[len(dir):], "/"))
			return name, !m.skips(name)
		}
		if dir == filepath.Dir(dir) {
			return "", false
		}
	}
}

func (m *mounts) skips(name string) bool {
	for ; name != "" && name != "."; name = path.Dir(name) {
		if m.tree.Skip(name) {
			return true
		}
	}
	return false
}

// retarget returns what a link below the mount must say in the archive to lead where it does now.
// That is the same if it is relative and stays in the mount. Any other becomes relative, as the tree may be restored elsewhere.
func (m *mounts) retarget(in mount, name, target string) (string, bool) {
	below := strings.TrimPrefix(name[len(in.name):], "/")
	if staysIn(below, target) {
		return target, true
	}
	at := filepath.Join(in.real, below)
	to, stored := m.nameOf(firstHop(filepath.Dir(at), target))
	if !stored {
		real, err := filepath.EvalSymlinks(at)
		if err != nil {
			return "", false
		}
		if to, stored = m.nameOf(real); !stored {
			return "", false
		}
	}
	relative, err := filepath.Rel("/"+path.Dir(name), "/"+to)
	return relative, err == nil && staysIn(name, relative)
}
