package memory_test

import (
	"io/fs"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "countersign/engine/internal/enginetest"
	"countersign/engine/internal/taint"
	"countersign/engine/modules/memory"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/scrub"
	"countersign/store/storetest"
)

// sentences has, for each, words that stand inside it and a question that is about it.
var sentences = map[string]struct {
	text    string
	queries []string
}{
	"zh":    {"什么时候？数据库每天凌晨两点用pgdump备份到北京。", []string{"备份", "京", "pgdump", "我们什么时候备份？"}},
	"ko":    {"서버는 매일 새벽에 nginx를 백업합니다.", []string{"백업", "nginx", "백업은 언제 하나요?"}},
	"ja":    {"毎晩バックアップを取り、鍵は金庫にあります。りんごも。", []string{"バックアップ", "金庫", "りんご", "鍵はどこですか"}},
	"th":    {"ระบบสำรองข้อมูลทุกคืนตอนตีสอง", []string{"สำรอง", "ข้อมูล", "สำรองข้อมูลเมื่อไหร่"}},
	"lo":    {"ລະບົບສຳຮອງຂໍ້ມູນທຸກຄືນ", []string{"ຂໍ້ມູນ"}},
	"km":    {"យើងបម្រុងទុកទិន្នន័យរាល់យប់", []string{"ទិន្នន័យ"}},
	"my":    {"ညတိုင်းဒေတာကိုအရန်သိမ်းသည်", []string{"အရန်သိမ်း"}},
	"rare":  {"𠮷野家でﾃﾞｰﾀ", []string{"𠮷野", "ﾃﾞｰﾀ"}},
	"hi":    {"हर रात बैकअप होता है", []string{"बैकअप"}},
	"ru":    {"Резервная копия делается ночью", []string{"КОПИЯ"}},
	"latin": {"The café restarts its tills", []string{"CAFE", "restarting"}},
}

// unrelated share only grammar or single characters with the sentences.
var unrelated = []string{"我们什么时候准备好一份？", "감사합니다", "お元気ですか、それはあります", "สวัสดีครับ"}

func TestAMemoryIsFoundWithinASentenceInAnyScript(t *testing.T) {
	db := holding(t, memory.Entry{Agent: "ops", Key: "机房地址", Text: "Dock 4"})
	for key, s := range sentences {
		require.NoError(t, save(t, db, memory.Entry{Agent: "ops", Key: key, Text: s.text}))
	}
	for key, s := range sentences {
		for _, query := range s.queries {
			assert.Equal(t, []string{key}, keysFound(t, db, "ops", query), query)
		}
	}
	assert.Equal(t, []string{"机房地址"}, keysFound(t, db, "ops", "机房"))
	for _, message := range unrelated {
		recalled, err := memory.Recall(t.Context(), db, memory.View{Agent: "ops"}, message, 5)
		require.NoError(t, err)
		assert.Empty(t, recalled, message)
	}

	require.NoError(t, save(t, db, memory.Entry{Agent: "ops", Key: "zh", Text: "已经停止"}))
	assert.Empty(t, keysFound(t, db, "ops", "备份"))
	storetest.Write(t, db, func(tx *store.Tx) error {
		return tx.Exec(`INSERT INTO memories_text (memories_text, rank) VALUES ('integrity-check', 1)`)
	})
}

func TestAMemoryIsRecalledByAQuestionInAnyScript(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		mention(w.World, Alice, remembering("zh", sentences["zh"].text))
		w.Ask("我们什么时候备份？")
		assert.Contains(t, w.LastInput(), "- zh: "+sentences["zh"].text)
	})
}

func TestTheMemoriesOfAnOlderHomeAreFoundInAnyScript(t *testing.T) {
	older := fstest.MapFS{}
	for _, name := range []string{"migrations/0001_memory.sql", "migrations/0002_private.sql"} {
		data, err := fs.ReadFile(memory.Module{}.Schema(), name)
		require.NoError(t, err)
		older[name] = &fstest.MapFile{Data: data}
	}
	path := filepath.Join(t.TempDir(), "countersign.db")
	db, err := store.Open(t.Context(), path, scrub.New(), audit.Schema, taint.Schema, older)
	require.NoError(t, err)
	for key, s := range sentences {
		require.NoError(t, save(t, db, memory.Entry{Agent: "ops", Key: key, Text: s.text}))
	}
	require.NoError(t, db.Close())

	db, err = store.Open(t.Context(), path, scrub.New(), audit.Schema, taint.Schema, memory.Module{}.Schema())
	require.NoError(t, err)
	defer db.Close()
	for key, s := range sentences {
		assert.Equal(t, []string{key}, keysFound(t, db, "ops", s.queries[0]))
	}
}
