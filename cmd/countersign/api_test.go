package main

import (
	"bytes"
	"flag"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const apiFile = "testdata/api.txt"

// promisedPackages are those whose every exported name is promised for later releases.
var promisedPackages = []string{
	"adapters/rocketchat", "adapters/rocketchat/rocketchattest",
	"adapters/telegram", "adapters/telegram/telegramtest",
	"adapters/terminal",
	"channel", "channel/channeltest", "channel/markup",
	"cmd/cli",
	"engine/model/modeltest", "engine/tool",
}

// promisedNames are the parts of other packages that a user of the promised ones needs.
var promisedNames = map[string][]string{
	// What a test reads from a modeltest.Request, and puts in a modeltest.Response.
	"engine/model": {
		"Call", "Citation", "Image", "Message", "ToolSpec", "Usage",
		"Role", "RoleAssistant", "RoleSystem", "RoleTool", "RoleUser",
	},
	// The type of tool.Call.Scrubber, and the way for a tool's test to make one.
	"store/scrub": {"New", "Scrubber", "Span"},
}

var writeAPI = flag.Bool("write-api", false, "write "+apiFile+" anew")

func TestTheExportedAPIIsTheListedOne(t *testing.T) {
	var now []string
	for _, object := range promisedAPI(t) {
		for _, line := range describe(object) {
			now = append(now, shortPath(object.Pkg())+": "+line)
		}
	}
	slices.Sort(now)
	if *writeAPI {
		require.NoError(t, os.WriteFile(apiFile, []byte(strings.Join(now, "\n")+"\n"), 0o644))
	}
	text, err := os.ReadFile(apiFile)
	require.NoError(t, err)
	listed := strings.Split(strings.TrimSpace(string(text)), "\n")
	assert.Empty(t, without(listed, now), "these are removed or changed, which breaks programs that use them")
	assert.Empty(t, without(now, listed), "these are new, and promised for good once listed; unexport them, or run go test ./cmd/countersign -run ExportedAPI -write-api")
}

func TestTheExportedAPINamesOnlyPromisedTypes(t *testing.T) {
	promised := promisedAPI(t)
	for _, object := range promised {
		for _, named := range typesNamedBy(object) {
			// An unexported type, such as the parameter of a cli.Option, is opaque to users.
			if named.Exported() && named.Pkg() != nil && strings.HasPrefix(named.Pkg().Path(), "countersign/") {
				assert.True(t, slices.Contains(promised, named), "%s.%s names %s.%s, which is not promised",
					shortPath(object.Pkg()), object.Name(), shortPath(named.Pkg()), named.Name())
			}
		}
	}
}

func shortPath(pkg *types.Package) string { return strings.TrimPrefix(pkg.Path(), "countersign/") }

func without(lines, sorted []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		_, found := slices.BinarySearch(sorted, line)
		return found
	}), "\n")
}

// promisedAPI reads the promised objects from what the compiler made of their packages.
func promisedAPI(t *testing.T) (objects []types.Object) {
	args := []string{"list", "-buildvcs=false", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}"}
	for _, dir := range promisedPackages {
		args = append(args, "./"+dir)
	}
	compiled := map[string]string{}
	for line := range strings.Lines(output(t, "go", args...)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		compiled[path] = file
	}
	from := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) })
	for _, dir := range slices.AppendSeq(slices.Clone(promisedPackages), maps.Keys(promisedNames)) {
		pkg, err := from.Import("countersign/" + dir)
		require.NoError(t, err)
		names, inPart := promisedNames[dir]
		if !inPart {
			names = pkg.Scope().Names()
		}
		for _, name := range names {
			object := pkg.Scope().Lookup(name)
			require.NotNil(t, object, "%s.%s is promised, and is gone", dir, name)
			if object.Exported() {
				objects = append(objects, object)
			}
		}
	}
	return objects
}

// typesNamedBy returns the types in an object's signature, or in a type's exported fields and methods.
func typesNamedBy(object types.Object) []types.Object {
	named, isNamed := object.Type().(*types.Named)
	if _, isType := object.(*types.TypeName); !isType || !isNamed {
		return typesIn(object.Type())
	}
	return append(typesIn(named.Underlying()), typesInMethods(types.NewPointer(named))...)
}

func typesInMethods(t types.Type) (found []types.Object) {
	for method := range types.NewMethodSet(t).Methods() {
		if method.Obj().Exported() {
			found = append(found, typesIn(method.Type())...)
		}
	}
	return found
}

func typesIn(t types.Type) (found []types.Object) {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		found = append(found, t.Obj())
		for argument := range t.TypeArgs().Types() {
			found = append(found, typesIn(argument)...)
		}
	case *types.Map:
		found = append(typesIn(t.Key()), typesIn(t.Elem())...)
	case interface{ Elem() types.Type }: // a pointer, slice, array or channel
		found = typesIn(t.Elem())
	case *types.Signature:
		found = append(typesIn(t.Params()), typesIn(t.Results())...)
	case *types.Tuple:
		for v := range t.Variables() {
			found = append(found, typesIn(v.Type())...)
		}
	case *types.Struct:
		for field := range t.Fields() {
			if field.Exported() {
				found = append(found, typesIn(field.Type())...)
			}
		}
	case *types.Interface:
		found = typesInMethods(t)
	}
	return found
}

// describe gives each field and method a line, but an interface only one, as a further method breaks it.
func describe(object types.Object) []string {
	name := object.Name()
	spell := func(t types.Type) string { return spellType(t, object.Pkg()) }
	switch object := object.(type) {
	case *types.Const:
		return []string{"const " + name + " " + spell(object.Type()) + " = " + object.Val().ExactString()}
	case *types.Var:
		return []string{"var " + name + " " + spell(object.Type())}
	case *types.Func:
		return []string{"func " + name + strings.TrimPrefix(spell(object.Type()), "func")}
	}
	named, isNamed := object.Type().(*types.Named)
	if !isNamed {
		return []string{"type " + name + " = " + spell(types.Unalias(object.Type()))}
	}
	lines := []string{"type " + spell(named) + " " + spell(named.Underlying())}
	if methods, isInterface := named.Underlying().(*types.Interface); isInterface && !slices.ContainsFunc(slices.Collect(methods.Methods()), (*types.Func).Exported) {
		lines[0] = "type " + spell(named) + " interface" // nobody else can implement or call it
	}
	if fields, isStruct := named.Underlying().(*types.Struct); isStruct {
		lines[0] = "type " + spell(named) + " struct"
		for field := range fields.Fields() {
			if field.Exported() {
				lines = append(lines, "field "+name+"."+field.Name()+" "+spell(field.Type()))
			}
		}
	}
	for method := range types.NewMethodSet(types.NewPointer(named)).Methods() {
		receiver := "(*" + name + ")"
		if types.NewMethodSet(named).Lookup(object.Pkg(), method.Obj().Name()) != nil {
			receiver = name
		}
		if method.Obj().Exported() {
			lines = append(lines, "method "+receiver+"."+method.Obj().Name()+strings.TrimPrefix(spell(method.Type()), "func"))
		}
	}
	return lines
}

// spellType leaves out the names of a function's parameters, which promise nothing.
func spellType(t types.Type, in *types.Package) string {
	qualify := func(other *types.Package) string {
		if other == in {
			return ""
		}
		return shortPath(other)
	}
	f, isFunc := t.(*types.Signature)
	if !isFunc {
		return types.TypeString(t, qualify)
	}
	unnamed := func(list *types.Tuple) *types.Tuple {
		var all []*types.Var
		for v := range list.Variables() {
			all = append(all, types.NewParam(token.NoPos, nil, "", v.Type()))
		}
		return types.NewTuple(all...)
	}
	var generic []string
	for p := range f.TypeParams().TypeParams() {
		generic = append(generic, p.String()+" "+types.TypeString(p.Constraint(), qualify))
	}
	text := bytes.NewBufferString("func")
	if len(generic) > 0 {
		text.WriteString("[" + strings.Join(generic, ", ") + "]")
	}
	types.WriteSignature(text, types.NewSignatureType(nil, nil, nil, unnamed(f.Params()), unnamed(f.Results()), f.Variadic()), qualify)
	return text.String()
}
