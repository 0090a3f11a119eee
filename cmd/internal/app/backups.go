package app

import "context"

func (r *running) keepBackups(_ context.Context) {}
