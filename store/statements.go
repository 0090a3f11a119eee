package store

import (
	"context"
	"database/sql"
	"errors"
	"sync"
)

// statements keeps each query prepared. Queries are constants, so it stays small.
type statements struct {
	prepare func(context.Context, string) (*sql.Stmt, error)

	mu      sync.RWMutex
	byQuery map[string]*sql.Stmt
}

func (s *statements) get(query string) (*sql.Stmt, error) {
	s.mu.RLock()
	stmt := s.byQuery[query]
	s.mu.RUnlock()
	if stmt != nil {
		return stmt, nil
	}
	// Without the lock, as this may wait for a connection.
	stmt, err := s.prepare(context.Background(), query)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if earlier := s.byQuery[query]; earlier != nil {
		return earlier, stmt.Close()
	}
	if s.byQuery == nil {
		s.byQuery = map[string]*sql.Stmt{}
	}
	s.byQuery[query] = stmt
	return stmt, nil
}

func (s *statements) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var errs []error
	for _, stmt := range s.byQuery {
		errs = append(errs, stmt.Close())
	}
	return errors.Join(errs...)
}
