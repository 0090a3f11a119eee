package browser

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/chromedp/cdproto/cdp"

	"countersign/engine/modules/browser/internal/rendered"
	"countersign/engine/tool"
)

// One page takes so many typed fields, with so many bytes together.
const (
	mostTyped     = 100
	maxTypedBytes = 64 << 10
)

// typed is a field that the model has filled in.
type typed struct {
	node      cdp.BackendNodeID
	ref, text string
}

type typeArgs struct {
	Ref    string `json:"ref"`
	Text   string `json:"text"`
	Submit bool   `json:"submit"`
}

func (c *call) planType(ctx context.Context, args typeArgs) (tool.Plan, error) {
	s, err := c.session()
	if err != nil {
		return tool.Plan{}, err
	}
	if args.Submit {
		if _, err := c.look(ctx, s); err != nil {
			return tool.Plan{}, err
		}
	}
	field, all, err := s.open.withTyped(args)
	if err != nil {
		return tool.Plan{}, err
	}
	if !args.Submit {
		return tool.Plan{Summary: "Fill in a field, without sending it", Private: s.isPrivate()}, nil
	}
	plan, err := c.planAction(ctx, s, field, all, true)
	plan.Shown = []string{"ref", "text", "submit"}
	return plan, err
}

func (c *call) typeText(ctx context.Context, args typeArgs) (tool.Result, error) {
	if args.Submit {
		return runPlanned(c, ctx, args)
	}
	s, err := c.session()
	if err != nil {
		return tool.Result{}, err
	}
	_, all, err := s.open.withTyped(args)
	if err != nil {
		return tool.Result{}, err
	}
	s.open.typed = all
	return tool.Result{Text: "Noted. The page gets it with your next click on a button."}, nil
}

// withTyped returns the field that a call names, and all that would be typed after the call.
func (o *openPage) withTyped(args typeArgs) (*rendered.Control, []typed, error) {
	field, err := o.control(args.Ref)
	if err != nil {
		return nil, nil, err
	}
	ref := o.refOf(field)
	value, err := valueFor(field, args.Text)
	if err != nil {
		return nil, nil, fmt.Errorf("%s %w", ref, err)
	}
	all := slices.DeleteFunc(slices.Clone(o.typed), func(t typed) bool {
		other, _ := o.control(t.ref) // one that has gone is reported at the click
		return t.node == field.Node || other != nil && other.IsAlternativeTo(field)
	})
	all = append(all, typed{field.Node, ref, value})
	var size int
	for _, t := range all {
		size += len(t.text)
	}
	if len(all) > mostTyped || size > maxTypedBytes {
		return nil, nil, fmt.Errorf("one page takes %d fields and %d KiB of typed text; send less", mostTyped, maxTypedBytes>>10)
	}
	return field, all, nil
}

var states = map[string]string{
	rendered.Checked: rendered.Checked, "true": rendered.Checked, "on": rendered.Checked, "yes": rendered.Checked,
	rendered.Unchecked: rendered.Unchecked, "false": rendered.Unchecked, "off": rendered.Unchecked, "no": rendered.Unchecked,
}

// valueFor returns what a field would hold after the text was typed. An error follows the field's ref, and does not quote the page.
func valueFor(field *rendered.Control, written string) (string, error) {
	switch word := strings.Join(strings.Fields(written), " "); {
	case !field.IsField:
		return "", errors.New("is no field; use browser_click")
	case field.Disabled:
		return "", errors.New("cannot be changed")
	case field.Kind == rendered.Password:
		return "", errors.New("is for a password, which only a person may type; ask the operator to run `countersign browser login`")
	case field.Kind == rendered.Upload:
		return "", errors.New("is for a file, and the browser cannot upload one")
	case field.Kind == rendered.Select:
		for _, equal := range []func(a, b string) bool{func(a, b string) bool { return a == b }, strings.EqualFold} {
			if i := slices.IndexFunc(field.Options, func(option string) bool { return equal(option, word) }); i >= 0 {
				return field.Options[i], nil
			}
		}
		return "", errors.New("has no such option; give one of its labels in full")
	case field.Kind == rendered.Radio && states[strings.ToLower(word)] != rendered.Checked:
		return "", errors.New(`is a radio button; give "checked" for the one to choose`)
	case field.Kind == rendered.Checkbox && states[strings.ToLower(word)] == "":
		return "", errors.New(`is a checkbox; give "checked" or "unchecked"`)
	case field.Kind == rendered.Checkbox, field.Kind == rendered.Radio:
		return states[strings.ToLower(word)], nil
	case !field.TakesLines() && strings.ContainsAny(written, "\r\n"):
		return "", errors.New("takes one line; leave the line breaks out")
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(written), nil
}
