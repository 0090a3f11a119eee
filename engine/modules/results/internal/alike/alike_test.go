package alike

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func same(t *testing.T, urlA, titleA, urlB, titleB string) bool {
	t.Helper()
	a, err := Parse(urlA, titleA)
	require.NoError(t, err)
	b, err := Parse(urlB, titleB)
	require.NoError(t, err)
	expectConsistent(t, a, b)
	return Compare(a, b) != Different
}

// expectConsistent checks what an index relies on.
func expectConsistent(t *testing.T, a, b Item) {
	t.Helper()
	require.Equal(t, Fully, Compare(a, a), "an item is itself")
	require.Equal(t, Compare(a, b), Compare(b, a), "the order does not count")
	if keyA, keyB := a.Keys(), b.Keys(); Compare(a, b) != Different {
		require.True(t, keyA.Address != "" && keyA.Address == keyB.Address || keyA.Title != "" && keyA.Title == keyB.Title, "items that match share a key")
	}
}

func TestAddresses(t *testing.T) {
	const story = "https://example.com/news/story?id=7&p=2"
	for _, other := range []string{
		"http://www.Example.COM:80/news/story/?p=2&id=7", "example.com/news/story?id=7&p=2", " https://m.example.com./news//x/../story?id=7&p=2 ",
		story + "&utm_source=feed&UTM_Medium=rss&fbclid=x", story + "#comments", story + "#:~:text=word", "https://example.com/news/%73tory/index.html?id=%37&p=2&",
	} {
		assert.True(t, same(t, story, "", other, "Another title"), other)
	}
	for _, other := range []string{
		"https://example.com/news/story?id=8&p=2", "https://example.com/news/Story?id=7&p=2", "https://example.com/news/story", story + "&ref=main",
		"https://example.com:8443/news/story?id=7&p=2", "https://blog.example.com/news/story?id=7&p=2", story + "#/page/2", story + "&bad=%zz", story + ";x=1",
	} {
		assert.False(t, same(t, story, "", other, ""), other)
	}
	assert.True(t, same(t, "https://bücher.example/ä", "", "https://xn--bcher-kva.example/%C3%A4", ""))
	assert.False(t, same(t, "https://example.com/changelog#v1.2", "", "https://example.com/changelog#v1.3", ""))
	assert.True(t, same(t, "OPS-12", "", "OPS-12", ""), "an id is an address too")
	assert.False(t, same(t, "OPS-12", "", "OPS-13", ""))
}

func TestTitlesAcrossSites(t *testing.T) {
	for _, pair := range [][2]string{
		{"Fed raises rates by 25 basis points", "FED Raises Rates By 25 Basis Points!"},
		{"Fed raises rates by 25 basis points - Reuters", "Fed raises rates by 25 basis points | The Daily Example"},
		{"Fed raises rates by 25 basis points", "UPDATE 2-Fed raises rates by 25 basis points – example.com"},
		{"Breaking: The Fed raises rates by 25 basis points", "Fed raises rates by 25 basis points"},
		{"Fed raises rates by 25 basis poi…", "Fed raises rates by 25 basis points as prices climb"},
		{"Regulator criticises the bank's “weak” risk controls", `Regulator criticizes bank’s "weak" risk controls`},
		{"Profits at Smith &amp; Sons fall again", "Profits at Smith and Sons fall again"},
		{"Zürich führt höhere Gebühren ein", "Zu\u0308rich FÜHRT höhere Gebühren ein."},
		{"日銀、金利を引き上げ", "日銀　金利を引き上げ"},
	} {
		assert.True(t, same(t, "https://a.example/1", pair[0], "https://b.example/2", pair[1]), pair)
	}
	for _, pair := range [][2]string{
		{"Go 1.26.1 is released with security fixes", "Go 1.26.2 is released with security fixes"},
		{"Shares of Example Corp rise after earnings", "Shares of Example Corp fall after earnings"},
		{"Court says the merger is legal after all", "Court says the merger is not legal after all"},
		{"Court says that the merger is legal after all", "Court says that the merger is illegal after all"},
		{"Zambia signs a new trade deal with its neighbours", "Gambia signs a new trade deal with its neighbours"},
		{"Iran holds its first election in four years", "Iraq holds its first election in four years"},
		{"Index ends the day at +3.5%", "Index ends the day at -3.5%"},
		{"Index ends the day at 3.5%", "Index ends the day at 35%"},
		{"The bank is fined $5 million", "The bank is fined €5 million"},
		{"What is new in C++ this year", "What is new in C# this year"},
		{"Example Corp beats estimates again - shares fall", "Example Corp beats estimates again - shares rise"},
		{"Inside the great cable outage - Part 1", "Inside the great cable outage - Part 2"},
		{"Example Corp buys Sample Inc today", "Sample Inc buys Example Corp today"},
		{"Release notes", "Release notes"},
	} {
		assert.False(t, same(t, "https://a.example/1", pair[0], "https://b.example/2", pair[1]), pair)
	}
}

func TestAPublishersNameIsKnownByItsAddress(t *testing.T) {
	const story = "Bahn und Gewerkschaft verhandeln wieder"
	assert.True(t, same(t, "https://www.spiegel.de/1", story+" - DER SPIEGEL", "https://www.bbc.co.uk/2", story+" - BBC News"))
	assert.True(t, same(t, "https://news.google.com/rss/articles/x", story+" - Berliner Morgenpost", "https://b.example/2", story))
}

func TestTitlesOnOneSite(t *testing.T) {
	const column = "Stock market today: live updates"
	assert.False(t, same(t, "https://a.example/2027/01/04/live", column, "https://a.example/2027/01/05/live", column))
	assert.True(t, same(t, "https://a.example/2027/01/04/live", column, "https://a.example/markets/2027/01/04/live/amp", column+" - A Example"))
	assert.False(t, same(t, "https://a.example/linux", "New build of the client - Linux", "https://a.example/windows", "New build of the client - Windows"))
}

func TestWithoutAnAddressTheTitleDecides(t *testing.T) {
	assert.True(t, same(t, "", "Disk full", "", "disk FULL."))
	assert.False(t, same(t, "", "Disk full on db1", "", "Disk full on db2"))
	assert.False(t, same(t, "", "The nightly backup has failed again - Berlin", "", "The nightly backup has failed again - Paris"))
	assert.False(t, same(t, "", "Nightly build ✅", "", "Nightly build ❌"))
	assert.False(t, same(t, "", "Replica lag is too high on cluster-a today", "", "Replica lag is too high on cluster-b today"))
	assert.False(t, same(t, "", "Replica lag is too high today on clustera", "", "Replica lag is too high today on clusterb"))
	_, err := Parse(" ", " … ")
	require.Error(t, err)
}

func FuzzSame(f *testing.F) {
	f.Add("https://a.example/1#x", "Fed raises rates by 25 basis poi…", "a.example/1", "Fed raises rates by 25 basis points - Reuters")
	f.Add("", "A", "%zz", "the")
	f.Fuzz(func(t *testing.T, urlA, titleA, urlB, titleB string) {
		a, errA := Parse(urlA, titleA)
		b, errB := Parse(urlB, titleB)
		if errA == nil && errB == nil {
			expectConsistent(t, a, b)
		}
	})
}

func TestDifferentNewsStaysApart(t *testing.T) {
	for _, items := range [][4]string{
		{"https://a.example/1", "Critical flaw in OpenSSL allows remote code execution", "https://b.example/2", "Critical flaw in OpenSSH allows remote code execution"},
		{"https://a.example/1", "Dimite el ministro de Sanidad tras la crisis", "https://b.example/2", "Dimite el ministra de Sanidad tras la crisis"},
		{"https://a.example/1", "Example Corp Beats Estimates Again - Shares Fall", "https://b.example/2", "Example Corp Beats Estimates Again - Shares Rise"},
		{"https://a.example/1", "Bahn und Gewerkschaft verhandeln wieder – Streik beendet", "https://b.example/2", "Bahn und Gewerkschaft verhandeln wieder – Streik geht weiter"},
		{"https://a.example/1", "Bahn und Gewerkschaft verhandeln wieder – Streik beendet", "https://b.example/2", "Bahn und Gewerkschaft verhandeln wieder"},
		{"https://a.example/1", "Agency rates the country AA+ again", "https://b.example/2", "Agency rates the country AA- again"},
		{"https://a.example/1", "お知らせ", "https://b.example/2", "お知らせ"},
		{"https://a.example/1", "系统维护通知", "https://b.example/2", "系统维护通知"},
		{"https://a.example/1", "ประกาศรับสมัคร", "https://b.example/2", "ประกาศรับสมัคร"},
		{"https://a.example/1", "東京株式市場 日経…", "https://b.example/2", "東京株式市場 日経平均は大幅に反落"},
		{"https://jobs.example/acme/backend", "Senior Backend Software Engineer", "https://jobs.example/globex/backend", "Senior Backend Software Engineer"},
		{"https://git.example/a/cli/releases/v1.2.0", "Release 1.2.0 is out", "https://git.example/b/db/releases/v1.2.0", "Release 1.2.0 is out"},
		{"https://a.example/changelog", "Changelog", "https://a.example/changelog#dark-mode", "Dark mode is here"},
		{"https://a.example/changelog", "", "https://a.example/changelog#v1.3", ""},
		{"https://a.example/", "The bank raises its rates", "https://a.example", "Acme opens a new plant"},
		{"N/A", "The bank raises its rates", "N/A", "Acme opens a new plant"},
		{"", "Release notes", "https://a.example/v2", "Release notes"},
		{"", "Update 2: The database is down", "", "Update 3: The database is down"},
	} {
		assert.False(t, same(t, items[0], items[1], items[2], items[3]), items)
	}
}
