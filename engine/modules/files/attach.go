package files

import (
	"context"
	"errors"
	"fmt"
	"path"

	"countersign/channel"
	"countersign/engine/internal/workspace"
	"countersign/engine/tool"
)

// maxAttachBytes is within what both messengers take by default. The file waits in the database.
const maxAttachBytes = 10 << 20

func attach(_ context.Context, c tool.Call, args struct{ Path string }) (tool.Result, error) {
	at, err := locate(c, args.Path)
	if err != nil {
		return tool.Result{}, err
	}
	defer at.folder.Close()
	data, err := at.folder.ReadFile(at.name, maxAttachBytes)
	switch {
	case errors.Is(err, workspace.ErrTooLarge):
		return tool.Result{}, fmt.Errorf("the file is over %d MiB, the most that can be attached; say where it is instead", maxAttachBytes>>20)
	case err != nil:
		return tool.Result{}, hintList(err)
	case len(data) == 0:
		return tool.Result{}, errors.New("the file is empty, and messengers refuse empty files")
	}
	file := channel.File{Name: path.Base(args.Path), Data: data}
	text := "It will go out with your answer."
	if len(c.Scrubber.Find(string(data))) > 0 {
		text += " It holds a secret, which is masked in that copy. Say so, as a binary file may then not open."
	}
	return tool.Result{Text: text, Files: []channel.File{file}}, nil
}
