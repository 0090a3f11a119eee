package servertest

import "countersign/channel/channeltest"

// Faults that only Rocket.Chat has.
const (
	// HookFails posts the message and answers 400.
	HookFails channeltest.Fault = "hook-fails"
	// Veto posts nothing and gives the same answer as for a repeated id, as an App does.
	Veto channeltest.Fault = "veto"
)

type faults struct {
	next                                     []channeltest.Fault
	hook                                     func() channeltest.Fault
	revoked, silent, unavailable, restricted bool
}

func (s *Server) change(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// Credential returns the bot's token.
func (s *Server) Credential() string { return s.Token }

// FailNextSend makes the next attempt to post end in the fault. Several queue up.
func (s *Server) FailNextSend(f channeltest.Fault) {
	s.change(func() { s.faults.next = append(s.faults.next, f) })
}

// SetSendHook lets pick choose a fault for each attempt to post, or "" for none. Its
// calls never overlap, and it must not call the server. Nil removes the hook.
func (s *Server) SetSendHook(pick func() channeltest.Fault) {
	s.change(func() { s.faults.hook = pick })
}

// SetUnavailable answers 503 to every attempt to post, or ends that.
func (s *Server) SetUnavailable(on bool) { s.change(func() { s.faults.unavailable = on }) }

// SetRestricted makes the whole workspace read-only, or ends that.
func (s *Server) SetRestricted(on bool) { s.change(func() { s.faults.restricted = on }) }

// SetRevoked refuses the token and closes the sockets, or ends that.
func (s *Server) SetRevoked(revoked bool) {
	s.change(func() {
		s.faults.revoked = revoked
		if revoked {
			s.dropSockets()
		}
	})
}

// RevokeQuietly refuses the token but leaves the sockets open. They answer pings and
// carry nothing else. SetRevoked(false) lets the bot log in again.
func (s *Server) RevokeQuietly() {
	s.change(func() {
		s.faults.revoked = true
		for sock := range s.sockets {
			sock.loggedIn = false
		}
	})
}

// SetSilent makes every socket, old or new, stay open and say nothing, while REST goes
// on working. Ending that closes the sockets, as they have lost frames.
func (s *Server) SetSilent(silent bool) {
	s.change(func() {
		if s.faults.silent && !silent {
			s.dropSockets()
		}
		s.faults.silent = silent
	})
}

// DropSockets cuts every socket. New ones are accepted.
func (s *Server) DropSockets() { s.change(s.dropSockets) }

func (s *Server) nextFault() channeltest.Fault {
	switch f := &s.faults; {
	case len(f.next) > 0:
		next := f.next[0]
		f.next = f.next[1:]
		return next
	case f.unavailable:
		return channeltest.Unavailable
	case f.hook != nil:
		return f.hook()
	}
	return ""
}
