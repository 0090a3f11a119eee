package compare

import (
	"math/rand"
	"time"
)

var scenarios = []struct {
	name    string
	measure func(*trial) figures
	// once is for a scenario that takes minutes and gives counts, not timings.
	once bool
}{
	{name: "idle", measure: measureIdle},
	{name: "latency", measure: measureLatency},
	{name: "burst", measure: measureBurst},
	{name: "crash", measure: measureCrash, once: true},
	{name: "outage", measure: measureOutage, once: true},
}

// measureIdle watches a program that has nothing to do, and then restarts it.
func measureIdle(t *trial) figures {
	t.warmUp()
	before := t.usage()
	time.Sleep(10 * time.Second)
	after := t.usage()
	t.kill()
	return figures{
		idleMemory:    before.residentMiB,
		idleAnonymous: before.anonymousMiB,
		idleCPU:       milliseconds(after.cpu - before.cpu),
		restartTime:   milliseconds(t.launch()),
	}
}

// measureLatency sends one message at a time, to a model that answers at once.
func measureLatency(t *trial) figures {
	const (
		messages = 100
		// interval stays under both programs' own limits on sending, so that no reply is held back.
		interval = 60 * time.Millisecond
	)
	t.warmUp()
	var questions []question
	var latencies []float64
	before := t.usage()
	for i := range messages {
		q := t.ask(firstChat + i%chats)
		questions = append(questions, q)
		latencies = append(latencies, milliseconds(t.awaitReply(q).Sub(q.at)))
		time.Sleep(time.Until(q.at.Add(interval)))
	}
	return figures{
		latencyP50:    percentile(latencies, 50),
		latencyP99:    percentile(latencies, 99),
		cpuPerMessage: milliseconds(t.usage().cpu-before.cpu) / messages,
		firstRequest:  float64(t.model.requestSize(questions[0])),
	}
}

// measureBurst sends four messages to every chat at once.
//
// A program may answer several messages of a chat in one reply. So only each chat's last
// message needs a reply, and a message counts as lost if the model never saw it.
func measureBurst(t *trial) figures {
	t.warmUp()
	t.model.setDelay(200 * time.Millisecond)
	var questions []question
	for i := range 4 * chats {
		questions = append(questions, t.ask(firstChat+i%chats))
	}
	if !t.awaitAnswers(waitLimit, questions[len(questions)-chats:]...) {
		t.fail("did not answer every chat's last message within %s", waitLimit)
	}
	t.awaitAnswers(settleTime, questions...) // replies to earlier messages may still follow

	var took time.Duration
	unseen := 0
	for _, q := range questions {
		for _, at := range t.telegram.replyTimes(q) {
			took = max(took, at.Sub(questions[0].at))
		}
		if t.model.requestSize(q) == 0 {
			unseen++
		}
	}
	return figures{burstTime: took.Seconds(), burstUnseen: float64(unseen)}
}

// measureCrash kills the program soon after a message, and starts it again.
func measureCrash(t *trial) figures {
	const (
		kills      = 20
		modelDelay = 500 * time.Millisecond
		// killWindow is longer than modelDelay, so that some kills come after the reply.
		killWindow = 700 * time.Millisecond
	)
	t.warmUp()
	t.model.setDelay(modelDelay)
	moments := rand.New(rand.NewSource(1)) // every program is killed at the same moments
	var questions []question
	for i := range kills {
		q := t.ask(firstChat + i)
		questions = append(questions, q)
		time.Sleep(time.Duration(moments.Float64() * float64(killWindow)))
		t.kill()
		t.launch()
		t.awaitAnswers(settleTime, q)
		time.Sleep(time.Second) // a second reply gets time to show before the next kill
	}
	t.awaitAnswers(waitLimit, questions...)
	time.Sleep(settleTime)
	never, twice := t.countReplies(questions)
	return figures{crashUnanswered: float64(never), crashRepeated: float64(twice)}
}

// measureOutage has Telegram refuse every reply for a while, though it still hands out messages.
func measureOutage(t *trial) figures {
	const (
		messages      = 5
		outage        = 20 * time.Second
		recoveryLimit = 40 * time.Second
	)
	t.warmUp()
	t.telegram.refuseSends.Store(true)
	var questions []question
	for i := range messages {
		questions = append(questions, t.ask(firstChat+i))
	}
	time.Sleep(outage)
	t.telegram.refuseSends.Store(false)
	t.awaitAnswers(recoveryLimit, questions...)
	never, _ := t.countReplies(questions)
	return figures{outageDelivered: float64(messages - never)}
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
