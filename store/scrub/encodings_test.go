package scrub_test

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/store/scrub"
)

const (
	known = "Zq7-hunter2_Correct9Horse"
	// unknown is found by its shape alone.
	unknown = "ghp_a1B2c3D4e5a1B2c3D4e5a1B2c3D4e5a1B2c3"
)

func asUTF16(text string, order binary.AppendByteOrder) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		encoded = order.AppendUint16(encoded, unit)
	}
	return string(encoded)
}

func TestUTF16IsMaskedAndStaysUTF16(t *testing.T) {
	s := knowing(known, "hunter", "пароль-😀-密码")
	for _, order := range []binary.AppendByteOrder{binary.LittleEndian, binary.BigEndian} {
		for _, around := range []string{"%s", "key=%s\r\n", "\uFEFF%s", "\uFEFF密码：%s。😀", "密码：%s。"} {
			values := []string{known, unknown, "hunter", hex.EncodeToString([]byte(known))}
			if strings.HasPrefix(around, "\uFEFF") {
				values = append(values, "пароль-😀-密码")
			}
			for _, value := range values {
				got := s.Scrub(asUTF16(fmt.Sprintf(around, value), order))
				require.Equal(t, asUTF16(fmt.Sprintf(around, scrub.Mask), order), got, "%v %q in %q", order, value, around)
			}
		}
		assert.Equal(t, "\x01\x02\x03"+asUTF16("a [secret] b", order), s.Scrub("\x01\x02\x03"+asUTF16("a "+unknown+" b", order)), "inside a binary")
		assert.True(t, s.Knows(asUTF16("hunter", order)))
		assert.False(t, s.Knows(asUTF16(unknown, order)))
	}
}

func TestValueIsMaskedWhateverStandsBetweenItsLetters(t *testing.T) {
	s := knowing(known)
	encoded := base64.StdEncoding.EncodeToString([]byte(known + ".."))
	for _, form := range []string{
		"Zq7-hunter2**_Correct**9Horse", "Zq7-hun`ter2\\_Corr`ect9Horse", "Zq7-hunter2\u200b_Correct9Horse", "Zq7-hunter2_Cor\r\nrect9Horse",
		strings.Join(strings.Split(known, ""), " "), strings.ToLower(known), strings.ToUpper(known),
		fmt.Sprintf("% x", known), strings.ReplaceAll(fmt.Sprintf("% X", known), " ", ":"), strings.ReplaceAll(fmt.Sprintf("%# x", known), " ", ", "),
		strings.Trim(fmt.Sprintf("%d", []byte(known)), "[]"),
		wrap(encoded[:33], 8, "\n"), wrap(encoded[:33], 20, "\n> "), wrap(encoded[:33], 20, "\n     2\t"), wrap(encoded[:33], 20, "\n12:"),
		wrap(encoded[:33], 20, "\" +\n  \""),
	} {
		assert.Equal(t, "is: [secret].", s.Scrub("is: "+form+"."), "%q", form)
	}
	powerShell := base64.StdEncoding.EncodeToString([]byte(asUTF16("login "+known, binary.LittleEndian)))
	assert.Contains(t, s.Scrub(powerShell), scrub.Mask)
}

// dump lays data out as a hex dump, with a line for each 16 bytes.
func dump(data string, line func(offset int, row []byte) string) (text string) {
	for i, row := range slices.Collect(slices.Chunk([]byte(data), 16)) {
		text += line(16*i, row) + "\n"
	}
	return text
}

func TestHexDumpIsMaskedWithItsTextColumn(t *testing.T) {
	formats := map[string]func(int, []byte) string{
		"xxd": func(offset int, row []byte) string {
			return fmt.Sprintf("%08x: %-39s  %s", offset, wrap(hex.EncodeToString(row), 4, " "), row)
		},
		"hexdump -C": func(offset int, row []byte) string {
			return fmt.Sprintf("%08x%s", offset, strings.TrimSpace(hex.Dump(row))[8:])
		},
		"od -t x1": func(offset int, row []byte) string { return fmt.Sprintf("%07o % x", offset, row) },
		"od -c": func(offset int, row []byte) string {
			return fmt.Sprintf("%07o   %s", offset, wrap(string(row), 1, "   "))
		},
		"hexdump": func(offset int, row []byte) string {
			line := fmt.Sprintf("%07x", offset)
			for word := range slices.Chunk(row, 2) {
				line += fmt.Sprintf(" %04x", binary.LittleEndian.Uint16(append(slices.Clone(word), 0)))
			}
			return line
		},
	}
	s := knowing(known)
	for name, format := range formats {
		for before := range 16 {
			text := dump(strings.Repeat("-", 16+before)+known+strings.Repeat("-", 40), format)
			got := s.Scrub(text)
			require.Equal(t, 1, strings.Count(got, scrub.Mask), "%s:\n%s", name, got)
			for _, piece := range []string{"Zq", "hun", "rse", "se-", "71", "68", "73"} {
				require.NotContains(t, got, piece, name)
			}
			first, _, _ := strings.Cut(text, "\n")
			require.True(t, strings.HasPrefix(got, first), "other lines stay")
		}
	}
}

func TestUnknownKeyInBase64IsMasked(t *testing.T) {
	s := scrub.New()
	for _, before := range []string{"", "user:", strings.Repeat("# settings\n", 9) + "token = "} {
		encoded := base64.StdEncoding.EncodeToString([]byte(before + unknown + "\nand more"))
		want := "token: " + encoded[:len(before)*8/6] + scrub.Mask + encoded[(len(before+unknown)*8+5)/6:]
		assert.Equal(t, want+"\nkind: Secret", s.Scrub("token: "+encoded+"\nkind: Secret"))
		assert.Equal(t, want, strings.ReplaceAll(s.Scrub("token: "+wrap(encoded, 32, "\n")), "\n", ""))
	}
	harmless := base64.StdEncoding.EncodeToString([]byte("Nothing in this sentence is a key of any kind."))
	assert.Equal(t, harmless, s.Scrub(harmless))
}

func TestLineThatStartsWithANumberIsNoDump(t *testing.T) {
	assert.Equal(t, "1767225600 key=[secret] done", knowing(known).Scrub("1767225600 key="+known+" done"))
}
