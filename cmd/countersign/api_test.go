package main

import (
	"bytes"
	"flag"
	"go/ast"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const apiFile = "testdata/api.txt"

var internalType = regexp.MustCompile(`(\w[\w/]*/internal/[\w/]+)\.(\w+)`)

var writeAPI = flag.Bool("write-api", false, "write "+apiFile+" anew")

func TestTheExportedAPIIsTheListedOne(t *testing.T) {
	now := exportedAPI(t)
	if *writeAPI {
		require.NoError(t, os.WriteFile(apiFile, []byte(strings.Join(now, "\n")+"\n"), 0o644))
	}
	text, err := os.ReadFile(apiFile)
	require.NoError(t, err)
	listed := strings.Split(strings.TrimSpace(string(text)), "\n")
	assert.Empty(t, without(listed, now), "these are removed or changed, which breaks programs that use them")
	assert.Empty(t, without(now, listed), "these are new, and promised for good once listed; unexport them, or run go test ./cmd/countersign -run ExportedAPI -write-api")
}

func without(lines, sorted []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		_, found := slices.BinarySearch(sorted, line)
		return found
	}), "\n")
}

// exportedAPI reads what the compiler made of each package that other modules can import.
func exportedAPI(t *testing.T) (lines []string) {
	compiled := map[string]string{}
	for line := range strings.Lines(output(t, "go", "list", "-buildvcs=false", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}", "./...")) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		compiled[path] = file
	}
	from := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) })
	var objects []types.Object
	for path := range compiled {
		if !strings.HasPrefix(path, "countersign/") || strings.Contains(path+"/", "/internal/") || compiled[path] == "" {
			continue
		}
		pkg, err := from.Import(path)
		require.NoError(t, err)
		for _, id := range pkg.Scope().Names() {
			if ast.IsExported(id) && pkg.Name() != "main" {
				objects = append(objects, pkg.Scope().Lookup(id))
			}
		}
	}
	for i := 0; i < len(objects); i++ {
		name := strings.TrimPrefix(objects[i].Pkg().Path(), "countersign/")
		for _, line := range describe(objects[i]) {
			lines = append(lines, name+": "+line)
			// An internal type that the API hands out is promised with it.
			for _, match := range internalType.FindAllStringSubmatch(line, -1) {
				pkg, err := from.Import("countersign/" + match[1])
				require.NoError(t, err)
				if object := pkg.Scope().Lookup(match[2]); !slices.Contains(objects, object) {
					objects = append(objects, object)
				}
			}
		}
	}
	slices.Sort(lines)
	return lines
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
		if other == in && !strings.Contains(in.Path(), "/internal/") {
			return ""
		}
		return strings.TrimPrefix(other.Path(), "countersign/")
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
