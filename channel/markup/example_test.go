package markup_test

import (
	"fmt"

	"countersign/channel"
	"countersign/channel/markup"
)

func ExampleParse() {
	text := markup.Parse("The disk is **full**.\n\n```sh\ndf -h\n```")
	for _, span := range text[0].Spans {
		fmt.Printf("%q bold=%t\n", span.Text, span.Style&channel.Bold != 0)
	}
	fmt.Println(text[1].Kind, text[1].Language, text[1])
	// Output:
	// "The disk is " bold=false
	// "full" bold=true
	// "." bold=false
	// code sh df -h
}

// The function that says what fits is usually an adapter's [channel.Traits.Fits].
func ExampleSplit() {
	text := markup.Parse("The backup has finished.\n\nIt took four minutes.")
	fits := func(piece channel.Text) bool { return len(piece.String()) <= 30 }
	for i, piece := range markup.Split(text, fits) {
		fmt.Println(i+1, piece)
	}
	// Output:
	// 1 The backup has finished.
	// 2 It took four minutes.
}

func ExampleVisible() {
	fmt.Println(markup.Visible("invoice\u202efdp.exe"))
	// Output: invoice\u{202E}fdp.exe
}
