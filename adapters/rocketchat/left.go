package rocketchat

import (
	"encoding/json"
	"strings"
	"time"
)

// keptAfterLeaving is how long a room's position is kept once the room is no longer listed,
// in case the server has left it out by mistake.
const keptAfterLeaving = 7 * 24 * time.Hour

// expireLeftRooms adds to cursors the changes for the rooms that are not watched: it notes when
// each was first missed, and deletes the position of one that has stayed away.
func (f *feed) expireLeftRooms(cursors map[string]string) {
	for key, stored := range f.stored {
		id, isRoom := strings.CutPrefix(key, roomKey)
		if !isRoom || f.watches[id] != nil {
			continue
		}
		var p position
		switch err := json.Unmarshal([]byte(stored), &p); {
		case err != nil || p.Left != 0 && p.Left < f.listed.minus(keptAfterLeaving):
			delete(f.stored, key)
			cursors[key] = ""
		case p.Left == 0:
			p.Left = f.listed
			f.stored[key], cursors[key] = p.String(), p.String()
		}
	}
}
