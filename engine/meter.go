package engine

import (
	"countersign/engine/budget"
	"countersign/engine/internal/journal"
	"countersign/engine/model"
)

// A callMeter keeps one attempt's worst case reserved throughout a model call: for its retries, its fallbacks
// and its repeat without images. The first reservation is made before the call.
type callMeter struct {
	runner *runner
	rate   budget.Rate
	worst  int64
	// asked means that the model heeds the meter, and charged that an attempt has used up the reservation.
	asked, charged bool
	// refusal is why the run ends or waits before its next attempt.
	refusal error
}

// Admit implements [model.Meter].
func (m *callMeter) Admit() error {
	m.asked = true
	if !m.charged {
		return m.refusal
	}
	m.charged = false
	// Storing the run settles the last attempt.
	if m.refusal = m.runner.commit(nil, nil); m.refusal == nil {
		m.refusal = m.runner.reserve(m.worst)
	}
	return m.refusal
}

// Charge implements [model.Meter].
func (m *callMeter) Charge(u model.Usage) {
	m.charged = true
	journal.Book(&m.runner.run, m.rate.Complete(u))
}

// finish books the reply's total if the model told of no single attempt, and returns any refusal.
func (m *callMeter) finish(total model.Usage) error {
	if !m.asked {
		m.Charge(total)
	}
	return m.refusal
}
