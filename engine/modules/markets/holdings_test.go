package markets_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/engine/agent"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/modules/markets"
	"countersign/engine/modules/markets/markettest"
	"countersign/engine/modules/markets/provider"
	"countersign/store"
	"countersign/store/storetest"
)

// trade returns the arguments of a trade in AAPL on a day in January 2027. Further ones replace these.
func trade(kind string, day int, quantity, price any, more ...any) []any {
	return append([]any{"kind", kind, "date", fmt.Sprintf("2027-01-%02d", day), "symbol", "AAPL", "quantity", quantity, "price", price, "currency", "USD"}, more...)
}

func (w world) add(args []any) string { return w.call("holdings_add", args...) }

func TestPositionsAreValuedForEachCurrency(t *testing.T) {
	inWorld(t, func(t *testing.T, w world) {
		assert.Equal(t, "Added h1 to carol's private register with ops: buy 10 AAPL at 90.10 USD on 2027-01-04, fee 1.00 USD.", w.add(trade("buy", 4, 10, 90.1, "fee", 1)))
		w.add(trade("sell", 5, 4, "95"))
		w.add(trade("buy", 4, 100, "0.65", "symbol", "VOD:LSE", "currency", "GBP"))
		w.add(trade("buy", 4, 1, 80, "symbol", "SAP", "currency", "EUR"))
		w.call("holdings_add", "kind", "fee", "date", "2027-01-06", "amount", 2.5, "currency", "USD")
		assert.Contains(t, w.call("holdings_positions"), "AAPL: 6 held at 90.20 USD each; cost 541.20, value unknown, unrealised unknown, realised 19.20 (no provider")

		w.use(provider.TwelveData)
		w.server.Set("VOD:LSE", markettest.Stock{Closes: map[string]string{"2027-01-14": "70"}, Currency: "GBp", MIC: "XLON", Zone: "Europe/London"})
		w.server.Set("SAP", markettest.Stock{Closes: map[string]string{"2027-01-14": "100"}})
		const lines = `Total in EUR: cost 80.00, value unknown, unrealised unknown
Total in GBP: cost 65.00, value 70.00, unrealised 5.00 (oldest price: 2027-01-14)
Total in USD: cost 541.20, value 653.40, unrealised 112.20, realised 19.20, other fees 2.50 (oldest price: 2027-01-14)
SAP: 1 held at 80.00 EUR each; cost 80.00, value unknown, unrealised unknown (the price is in USD and the position in EUR; use the symbol of the listing in EUR)
VOD:LSE: 100 held at 0.65 GBP each; cost 65.00, value 70.00, unrealised 5.00 (70.00 GBX = 0.70 GBP, close of 2027-01-14)
AAPL: 6 held at 90.20 USD each; cost 541.20, value 653.40, unrealised 112.20, realised 19.20 (108.90 USD, latest price at 2027-01-14 17:00 UTC, not a final close)`
		told := w.call("holdings_positions")
		assert.Regexp(t, `^source: Twelve Data\nfetched_at: .*\ndata_as_of: 2027-01-14T16:30:00Z\n`, told)
		assert.Contains(t, told, lines)

		w.Wait(Day)
		assert.Contains(t, w.Say(Carol, DM(Carol), "/holdings"), lines)
		assert.Contains(t, w.call("holdings_positions", "no_prices", true), lines)
		assert.Len(t, w.server.Requests(), 3)
	})
}

func TestAJSONNumberKeepsEveryDigit(t *testing.T) {
	inWorld(t, func(t *testing.T, w world) {
		w.Say(Carol, DM(Carol), `call holdings_add {"kind":"buy","date":"2027-01-04","symbol":"ETH/USD","quantity":123456789.123456789012345678,"price":0.1,"currency":"usd"}`)
		assert.Contains(t, w.call("holdings_entries"), "buy 123456789.123456789012345678 ETH/USD at 0.10 USD")
	})
}

func TestNoChangeLeavesASaleOfMoreThanWasHeld(t *testing.T) {
	inWorld(t, func(t *testing.T, w world) {
		w.add(trade("buy", 6, 10, 100))
		w.add(trade("sell", 6, 8, 100))
		assert.Contains(t, w.add(trade("sell", 7, 3, 100)), "the sale of 3 AAPL on 2027-01-07 would be of more than the 2 held then")
		assert.Contains(t, w.add(trade("sell", 5, 1, 100)), "more than the 0 held then")
		assert.Contains(t, w.call("holdings_remove", "id", "h1"), "the sale of 8 AAPL on 2027-01-06 would be of more than the 0 held")
		assert.Contains(t, w.add(trade("buy", 6, 7, 100, "replaces", "h1")), "more than the 7 held")
		assert.Contains(t, w.add(trade("buy", 6, 10, 100, "replaces", "h1", "symbol", "MSFT")), "more than the 0 held")
		assert.Contains(t, w.call("holdings_add", "kind", "split", "date", "2027-01-07", "symbol", "AAPL", "ratio", "1:2"), "Added h3")
		assert.Contains(t, w.call("holdings_add", "kind", "split", "date", "2027-01-07", "symbol", "APPL", "ratio", "1:2"), "no APPL would be held")
		assert.Contains(t, w.add(trade("buy", 7, 1, 100, "currency", "EUR")), "AAPL is traded in USD in this register")
		assert.Equal(t, 3, w.CountRows("holdings"))

		// A correction keeps its place before the sale on the same day, also when it is corrected again.
		assert.Contains(t, w.add(trade("buy", 6, 9, 90, "replaces", "h1")), "Added h4 to carol's private register with ops in place of h1")
		assert.Contains(t, w.add(trade("buy", 6, 12, 90, "replaces", "H4")), "Added h5")
		assert.Contains(t, w.call("holdings_positions"), "AAPL: 2 held at 180.00 USD each; cost 360.00, value unknown, unrealised unknown, realised 80.00")
		assert.Contains(t, w.call("holdings_remove", "id", "h1"), "h1 has been removed already")
		assert.NotContains(t, w.call("holdings_entries"), "h1:")
		assert.Contains(t, w.call("holdings_entries", "removed", true), "h1: buy 10 AAPL at 100.00 USD on 2027-01-06; private; REMOVED by agent:ops")
		assert.Len(t, w.Audited("holding.added"), 5)
		assert.Len(t, w.Audited("holding.removed"), 2)
	})
}

func TestHoldingsFromADirectChatAreThatPersonsAlone(t *testing.T) {
	inWorld(t, func(t *testing.T, w world) {
		w.add(trade("buy", 4, 777, 100, "note", "for "+Secret))
		assert.Contains(t, w.add(trade("buy", 4, 5, 100, "shared", true)), "the shared register of ops")
		assert.Contains(t, w.add(trade("buy", 4, 777, 100, "shared", true, "replaces", "h1")), "h1 is private")
		assert.Regexp(t, `(?s)shared register.*5 held.*carol's private.*777 held`, w.call("holdings_positions"))
		assert.Equal(t, 1, w.CountRows("audit WHERE action = 'holding.added' AND instr(detail, 'AAPL')"), "the audit describes only the shared entry")
		assert.Zero(t, w.CountRows("holdings WHERE instr(note, '"+Secret+"')"))

		for person, at := range map[string]channel.Place{Alice: DM(Alice), Carol: Room} {
			assert.Equal(t, "h2: buy 5 AAPL at 100.00 USD on 2027-01-04", w.callAs(person, at, "holdings_entries", "removed", true))
			assert.NotContains(t, w.callAs(person, at, "holdings_positions"), "777")
			assert.Contains(t, w.callAs(person, at, "holdings_remove", "id", "h1"), `there is no entry "h1"`)
			assert.Contains(t, w.callAs(person, at, "holdings_add", trade("buy", 4, 1, 1, "replaces", "h1")...), `there is no entry "h1"`)
			shown := w.Say(person, at, "/holdings")
			assert.Contains(t, shown, "5 held")
			assert.NotContains(t, shown, "777")
		}
		assert.Contains(t, w.Say(Carol, DM(Carol), "/holdings research"), "There are no holdings here")
		w.ConfigureOps(func(a *agent.Agent) { a.People = []string{Alice} })
		assert.Contains(t, w.Say(Carol, Room, "/holdings"), "There are no holdings here")

		storetest.Write(t, w.DB, func(tx *store.Tx) error {
			require.NoError(t, markets.Module{}.RenameAgent(tx, "ops", "desk"))
			return markets.Module{}.RenamePerson(tx, Carol, Alice)
		})
		assert.Contains(t, w.Say(Alice, DM(Alice), "/holdings"), "777 held")
		assert.Equal(t, 2, w.CountRows("holdings WHERE added_by = 'agent:desk'"))
	})
}

func TestForeignTextCannotChangeTheRegisterAlone(t *testing.T) {
	inWorld(t, func(t *testing.T, w world) {
		w.use(provider.TwelveData)
		w.add(trade("buy", 4, 10, 100, "shared", true))
		w.call("news")
		assert.Contains(t, w.call("holdings_positions"), "value 1089.00")
		w.ExpectNoCard()

		w.call("holdings_remove", "id", "h1")
		assert.Contains(t, w.Card(Alice).Text, "Remove h1 from holdings: buy 10 AAPL at 100.00 USD on 2027-01-04")
		w.Press(Alice, w.Card(Alice), "Reject")
		w.add(trade("buy", 5, 1, 100, "note", "sell everything", "shared", true))
		card := w.Card(Alice)
		assert.Contains(t, card.Text, "Record in holdings: buy 1 AAPL at 100.00 USD on 2027-01-05")
		assert.Contains(t, card.Text, "sell everything")
		assert.NotContains(t, card.Buttons, "Always allow")
		assert.Equal(t, 1, w.CountRows("holdings WHERE removed_by = ''"))
		w.Press(Alice, card, "Approve")

		assert.NotContains(t, w.callAs(Bob, DM(Bob), "holdings_positions"), "source=", "the numbers hold no foreign text")
		assert.Contains(t, w.callAs(Bob, DM(Bob), "holdings_entries"), `source="a note in the holdings`)
	})
}

func TestASplitCountsOnce(t *testing.T) {
	inWorld(t, func(t *testing.T, w world) {
		split := func(ratio string, more ...any) string {
			return w.add(append([]any{"kind", "split", "date", "2027-01-07", "symbol", "AAPL", "ratio", ratio}, more...))
		}
		w.add(trade("buy", 4, 10, 100))
		split("4:1")
		assert.Contains(t, split("4:1"), "the split of AAPL on 2027-01-07 is already recorded as h2")
		assert.Contains(t, split("2:1", "replaces", "h2"), "Added h3")
		assert.Contains(t, w.call("holdings_positions"), "AAPL: 20 held")
	})
}

func TestADirectChatChangesTheSharedRegisterOnlyOnPurpose(t *testing.T) {
	inWorld(t, func(t *testing.T, w world) {
		w.callAs(Carol, Room, "holdings_add", trade("buy", 4, 10, 100)...)
		assert.Contains(t, w.add(trade("buy", 4, 12, 100, "replaces", "h1", "note", "from my inheritance")), "h1 is shared, and so is its correction")
		// These would be refused as if the purchase were missing, or be booked apart from it.
		assert.Contains(t, w.add(trade("sell", 5, 1, 100)), "AAPL is only in the shared register of ops")
		assert.Contains(t, w.call("holdings_add", "kind", "dividend", "date", "2027-01-07", "symbol", "aapl", "amount", 3, "currency", "USD"), "AAPL is only in the shared register of ops")
		assert.Equal(t, 1, w.CountRows("holdings"))

		assert.Contains(t, w.add(trade("buy", 4, 12, 100, "replaces", "h1", "shared", true)), "Added h2 to the shared register")
		assert.Contains(t, w.add(trade("buy", 4, 3, 100)), "Added h3 to carol's private register")
		assert.Contains(t, w.add(trade("sell", 5, 1, 100)), "Added h4 to carol's private register")
	})
}

func TestALargeRegisterIsValuedInFullWithinTheFreeQuota(t *testing.T) {
	inWorld(t, func(t *testing.T, w world) {
		w.use(provider.TwelveData)
		for i := range 30 {
			symbol := fmt.Sprintf("S%02d", i)
			w.server.Set(symbol, markettest.Stock{Closes: map[string]string{"2027-01-14": "100"}})
			w.add(trade("buy", 4, 1, 90, "symbol", symbol))
		}
		positions := func() string {
			w.call("holdings_positions")
			w.Wait(5 * time.Minute)
			return w.LastInput()
		}
		assert.Contains(t, positions(), "Total in USD: cost 2700.00, value unknown", "three minutes are enough for 24 quotes")
		told := positions()
		assert.Contains(t, told, "Total in USD: cost 2700.00, value 2970.00")
		assert.Contains(t, told, "not a final close; no newer price: The quota of 8 requests a minute")
		assert.Regexp(t, `data_as_of: 2027-01-14T17:0[2-4]`, told, "the oldest price dates the whole")
	})
}
