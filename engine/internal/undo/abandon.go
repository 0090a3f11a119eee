package undo

// Abandon is [Watch.End] for a command whose agent's folder has moved, so that the watch's paths
// lead elsewhere. Its files have moved along, and are finished there like those that a crash has left.
func (w *Watch) Abandon() { w.live.Close() }
