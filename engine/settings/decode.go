package settings

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"countersign/store/text"
)

// An Unmarshaler is a setting that can be written in several forms. It is given the value as TOML has it.
type Unmarshaler interface{ UnmarshalSetting(value any) error }

// Decode stores the table in the struct or map that into points to, over the defaults
// that it holds. It reports every mistake, not just the first.
func (t Table) Decode(into any) error {
	target := reflect.ValueOf(into).Elem()
	if len(t.path) == 0 {
		t.top = Fields(target.Type())
	}
	return t.decodeTable(target)
}

// Take decodes one key, if it is there, and returns the table without it.
func (t Table) Take(key string, into any) (rest Table, err error) {
	rest = t
	rest.values = maps.Clone(t.values)
	for _, written := range t.Keys() {
		if !strings.EqualFold(written, key) {
			continue
		}
		if len(rest.values) < len(t.values) {
			err = t.givenTwice(written)
		} else {
			err = t.decodeValue(written, t.values[written], reflect.ValueOf(into).Elem())
		}
		delete(rest.values, written)
	}
	return rest, err
}

func (t Table) givenTwice(key string) error {
	return t.Errorf(key, "is given twice, in different letter case; keep one")
}

func (t Table) decodeTable(target reflect.Value) error {
	var errs []error
	seen := map[string]bool{}
	for _, key := range t.Keys() {
		if seen[strings.ToLower(key)] {
			errs = append(errs, t.givenTwice(key))
			continue
		}
		seen[strings.ToLower(key)] = true
		if target.Kind() == reflect.Struct {
			errs = append(errs, t.decodeField(key, target))
			continue
		}
		if target.IsNil() {
			target.Set(reflect.MakeMap(target.Type()))
		}
		entry := reflect.New(target.Type().Elem()).Elem()
		err := t.decodeValue(key, t.values[key], entry)
		if err != nil {
			err = cmp.Or(t.Misplaced(key), err)
		}
		errs = append(errs, err)
		target.SetMapIndex(reflect.ValueOf(key), entry)
	}
	return errors.Join(errs...)
}

func (t Table) decodeField(key string, target reflect.Value) error {
	fields := Fields(target.Type())
	if field, known := fields[strings.ToLower(key)]; known {
		return t.decodeValue(key, t.values[key], target.FieldByIndex(field.Index))
	}
	names := slices.Sorted(maps.Keys(fields))
	for _, name := range names {
		if _, below := Fields(fields[name].Type)[strings.ToLower(key)]; below {
			return t.Errorf(key, "is not a setting here; move it under [%s]", strings.Join(t.pathTo(name), "."))
		}
	}
	return cmp.Or(t.Misplaced(key), t.Errorf(key, "is not a setting; %s", text.Suggest(key, names)))
}

// Misplaced returns the error for a key that belongs at the top of the file, or else nil.
// A line that is added at the end of a file lands in its last table.
func (t Table) Misplaced(key string) error {
	field, known := t.top[strings.ToLower(key)]
	if !known || len(t.path) == 0 || field.Type.Kind() == reflect.Struct || field.Type.Kind() == reflect.Map {
		return nil
	}
	return t.Errorf(key, "is not a setting of this table; move it above the first [table]")
}

// Fields returns a struct type's settings by key, and none for any other type.
func Fields(typ reflect.Type) map[string]reflect.StructField {
	fields := map[string]reflect.StructField{}
	if typ.Kind() != reflect.Struct {
		return fields
	}
	for _, field := range reflect.VisibleFields(typ) {
		if name, _, _ := strings.Cut(field.Tag.Get("toml"), ","); name != "" && name != "-" && field.IsExported() {
			fields[name] = field
		}
	}
	return fields
}

func (t Table) decodeValue(key string, value any, target reflect.Value) error {
	content, isText := value.(string)
	table, isTable := value.(map[string]any)
	inner := Table{file: t.file, path: t.pathTo(key), values: table, lines: t.lines, hider: t.hider, top: t.top}
	switch into := target.Addr().Interface().(type) {
	case *Table:
		if !isTable {
			return t.notATable(key)
		}
		*into = inner
		return nil
	case *time.Duration:
		if !isText {
			return t.Errorf(key, `must be a duration in quotes, such as "90s", "2h" or "7d"`)
		}
		var err error
		*into, err = text.ParseDuration(content)
		return t.Blame(key, err)
	case Unmarshaler:
		return t.Blame(key, into.UnmarshalSetting(value))
	case encoding.TextUnmarshaler:
		if !isText {
			return t.Errorf(key, "must be text in quotes")
		}
		return t.Blame(key, into.UnmarshalText([]byte(content)))
	}
	switch target.Kind() {
	case reflect.Interface:
		target.Set(reflect.ValueOf(value))
		return nil
	case reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		return t.decodeValue(key, value, target.Elem())
	case reflect.Struct, reflect.Map:
		if !isTable {
			return t.notATable(key)
		}
		return inner.decodeTable(target)
	case reflect.Slice:
		return t.decodeList(key, value, target)
	}
	if want := setScalar(target, value); want != "" {
		return t.Errorf(key, "must be %s", want)
	}
	return nil
}

func (t Table) notATable(key string) error {
	return t.Errorf(key, "must be a table; write [%s] on a line of its own, with its settings below", strings.Join(t.pathTo(key), "."))
}

// decodeList takes a single value as a list of one.
func (t Table) decodeList(key string, value any, target reflect.Value) error {
	if _, isFlag := value.(bool); isFlag && target.Type().Elem().Kind() == reflect.String {
		return t.Errorf(key, `must be a list such as ["a", "b"], and not true or false`)
	}
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	target.Set(reflect.MakeSlice(target.Type(), len(items), len(items)))
	var errs []error
	for i, item := range items {
		errs = append(errs, t.decodeValue(key, item, target.Index(i)))
	}
	return errors.Join(errs...)
}

// setScalar stores the value, or returns what it should have been.
func setScalar(target reflect.Value, value any) (want string) {
	whole, isWhole := value.(int64)
	switch {
	case target.Kind() == reflect.String:
		content, isText := value.(string)
		if isWhole { // account ids may be written without quotes
			content = strconv.FormatInt(whole, 10)
		} else if !isText {
			return "text in quotes"
		}
		target.SetString(content)
	case target.Kind() == reflect.Bool:
		flag, isFlag := value.(bool)
		if !isFlag {
			return "true or false, without quotes"
		}
		target.SetBool(flag)
	case target.CanInt():
		if !isWhole || target.OverflowInt(whole) {
			return "a whole number, without quotes"
		}
		target.SetInt(whole)
	case target.CanFloat():
		number, isNumber := value.(float64)
		if isWhole {
			number = float64(whole)
		} else if !isNumber || math.IsNaN(number) || math.IsInf(number, 0) {
			return "a number such as 2.5, without quotes"
		}
		target.SetFloat(number)
	default:
		return fmt.Sprintf("of the type %s, which a file cannot give", target.Type())
	}
	return ""
}
