package model

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
)

// maxStreamedCalls bounds the search for the call that a fragment belongs to.
const maxStreamedCalls = 1024

// A stream gathers the chunks of one answer.
type stream struct {
	answer    answer
	text      strings.Builder
	calls     []*streamedCall
	reasoning streamedReasoning
	onText    func(string)
}

type streamedCall struct {
	index     int
	id, name  string
	arguments strings.Builder
}

// readStream reads server-sent events to their end. With an error it also returns what had
// arrived, which is good only for estimating the bill.
func readStream(r io.Reader, onText func(string)) (answer, error) {
	s := stream{onText: onText}
	err := s.read(r)
	a := s.answer
	a.text, a.reasoning = s.text.String(), s.reasoning.join()
	for _, call := range s.calls {
		a.calls = append(a.calls, Call{ID: call.id, Name: call.name, Arguments: call.arguments.String()})
	}
	switch {
	case a.err != nil:
		return a, nil
	case a.finish == "":
		return a, cmp.Or(err, errCut)
	case errors.Is(err, errTooLarge), errors.Is(err, errGarbled):
		return a, err
	}
	// After the finish reason, a broken connection loses no more than the usage.
	return a, nil
}

func (s *stream) read(r io.Reader) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxBody)
	var data []byte
	for s.answer.err == nil && lines.Scan() {
		value, isData := bytes.CutPrefix(lines.Bytes(), []byte("data:"))
		if len(lines.Bytes()) == 0 && len(data) > 0 {
			return errGarbled
		}
		if value = bytes.TrimSpace(value); !isData || len(value) == 0 {
			continue
		}
		if string(value) == "[DONE]" {
			return nil
		}
		// An event may span several lines, so what does not parse waits for the next.
		data = append(data, value...)
		var chunk envelope
		if value[len(value)-1] != '}' || json.Unmarshal(data, &chunk) != nil {
			continue
		}
		data = data[:0]
		if err := s.add(chunk); err != nil {
			return err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return errTooLarge
	}
	return lines.Err()
}

func (s *stream) add(chunk envelope) error {
	if len(chunk.Choices) > 0 {
		delta := chunk.Choices[0].Delta
		s.text.WriteString(string(delta.Content))
		s.text.WriteString(string(delta.Refusal))
		if s.onText != nil && len(delta.Content) > 0 {
			s.onText(s.text.String())
		}
		for _, fragment := range delta.Calls {
			s.addFragment(fragment)
			if len(s.calls) > maxStreamedCalls {
				return errTooLarge
			}
		}
		if err := s.reasoning.add(delta.Reasoning); err != nil {
			return err
		}
	}
	s.answer.merge(chunk)
	return nil
}

func (s *stream) addFragment(f receivedCall) {
	id, name, arguments := string(f.ID), f.Function.Name, string(f.Function.Arguments)
	call := s.continued(f.Index, id)
	if call != nil && name != "" && call.name != "" {
		// Ids may be missing or shared, so a name can be the only sign of a new call.
		switch {
		case name != call.name:
			call = nil
		case s.answer.finish != "" && id != "" && arguments == call.arguments.String():
			return // repeated with a second finish reason
		case opensObject(arguments) && isObject(call.arguments.String()):
			call = nil
		}
	}
	if call == nil {
		if id == "" && name == "" && arguments == "" {
			return
		}
		call = &streamedCall{index: f.Index}
		s.calls = append(s.calls, call)
	}
	call.id, call.name = cmp.Or(call.id, id), cmp.Or(call.name, name)
	call.arguments.WriteString(arguments)
}

// continued finds the latest call that a fragment may belong to. Some servers give every
// call index 0, so an id that is new at an index belongs to none.
func (s *stream) continued(index int, id string) *streamedCall {
	for _, call := range slices.Backward(s.calls) {
		if call.index == index && (id == "" || id == call.id) {
			return call
		}
	}
	return nil
}

// streamedReasoning rebuilds the reasoning_details that an unstreamed answer would have.
type streamedReasoning struct {
	seen  bool // an empty list must be replayed too
	items []*reasoningItem
}

type reasoningItem struct {
	raw    json.RawMessage // nil once fragments were joined
	fields map[string]json.RawMessage
	text   strings.Builder
}

func (r *streamedReasoning) add(list json.RawMessage) error {
	if len(list) == 0 || string(list) == "null" {
		return nil
	}
	var fragments []json.RawMessage
	if json.Unmarshal(list, &fragments) != nil {
		return errGarbled
	}
	r.seen = true
	for _, raw := range fragments {
		item := &reasoningItem{raw: raw}
		var text string
		// What has another shape is kept as it came, and never joined.
		if json.Unmarshal(raw, &item.fields) == nil && json.Unmarshal(item.fields["text"], &text) == nil {
			item.text.WriteString(text)
		}
		if n := len(r.items); n == 0 || !r.items[n-1].absorb(item) {
			r.items = append(r.items, item)
		}
	}
	return nil
}

// absorb takes in next if it is more of the same text, or that text's late signature.
func (i *reasoningItem) absorb(next *reasoningItem) bool {
	switch {
	case !i.isText() || !next.isText(),
		i.has("index") && next.has("index") && !bytes.Equal(i.fields["index"], next.fields["index"]),
		i.has("signature") && (next.text.Len() > 0 || next.has("signature")):
		return false
	}
	i.raw = nil
	i.text.WriteString(next.text.String())
	for name, value := range next.fields {
		if !i.has(name) {
			i.fields[name] = value
		}
	}
	return true
}

func (i *reasoningItem) isText() bool { return string(i.fields["type"]) == `"reasoning.text"` }

func (i *reasoningItem) has(field string) bool {
	value := string(i.fields[field])
	return value != "" && value != "null" && value != `""`
}

func (r *streamedReasoning) join() json.RawMessage {
	if !r.seen {
		return nil
	}
	// Marshal cannot fail here: every value is a string or was parsed as JSON.
	items := make([]any, len(r.items))
	for n, item := range r.items {
		items[n] = item.raw
		if item.raw == nil {
			item.fields["text"], _ = json.Marshal(item.text.String())
			items[n] = item.fields
		}
	}
	list, _ := json.Marshal(items)
	return list
}
