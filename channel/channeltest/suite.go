package channeltest

import (
	"sync"
	"testing"

	"countersign/channel"
)

// Run checks an adapter against the contract of package channel.
//
// It calls start once for each case, concurrently, and expects a new adapter and a
// new service each time. A case that needs a capability which the adapter or the
// Remote lacks is skipped.
func Run(t *testing.T, start func(t *testing.T) (channel.Adapter, Remote)) {
	cases := map[string]func(*harness){
		"ReceivesInOrder":          receivesInOrder,
		"OffersARefusedEventAgain": offersARefusedEventAgain,
		"ResumesAfterAStop":        resumesAfterAStop,
		"RoomsAndThreads":          roomsAndThreads,
		"IgnoresItsOwnMessages":    ignoresItsOwnMessages,
		"ReportsAlive":             reportsAlive,
		"StopsOnCancel":            stopsOnCancel,
		"Sends":                    sends,
		"SendsConcurrently":        sendsConcurrently,
		"TextStaysText":            textStaysText,
		"UnknownFormatting":        unknownFormatting,
		"OversizedCode":            func(h *harness) { oversized(h, channel.CodeBlock) },
		"OversizedParagraph":       func(h *harness) { oversized(h, channel.ParagraphBlock) },
		"Buttons":                  buttons,
		"Edits":                    edits,
		"SendsFiles":               sendsFiles,
		"ReceivesFiles":            receivesFiles,
		"Finds":                    finds,
		"RateLimit":                func(h *harness) { fault(h, RateLimit, channel.NotSent) },
		"Unavailable":              func(h *harness) { fault(h, Unavailable, channel.ServerError) },
		"CutAfterPost":             func(h *harness) { fault(h, CutAfterPost, channel.Cut) },
		"CutBeforePost":            func(h *harness) { fault(h, CutBeforePost, channel.Cut) },
		"Down":                     down,
		"Revoked":                  revoked,
	}
	// The cases mostly wait for flood limits, and t.Parallel would run one per core.
	var running sync.WaitGroup
	for name, check := range cases {
		running.Go(func() {
			t.Run(name, func(t *testing.T) {
				adapter, remote := start(t)
				check(newHarness(t, adapter, remote))
			})
		})
	}
	running.Wait()
}
