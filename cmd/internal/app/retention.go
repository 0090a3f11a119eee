package app

import "context"

func (r *running) keepSmall(_ context.Context) {}
