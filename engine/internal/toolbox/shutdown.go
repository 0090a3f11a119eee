package toolbox

import "context"

type serviceKey struct{}

// WithService returns the context for a call that may outlast the service's, by which the call can tell that.
func WithService(ctx, service context.Context) context.Context {
	return context.WithValue(ctx, serviceKey{}, service)
}

// ShuttingDown reports whether a call has only moments left, and so should start nothing new.
func ShuttingDown(ctx context.Context) bool {
	service, known := ctx.Value(serviceKey{}).(context.Context)
	return known && service.Err() != nil
}
