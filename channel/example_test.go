package channel_test

import (
	"fmt"

	"countersign/channel"
)

// An adapter for a service without formatting can send a text as its String.
func ExampleText_String() {
	text := channel.Text{
		channel.Paragraph(channel.Span{Text: "See "}, channel.Span{Text: "the runbook", Link: "https://example.com/disk"}),
		channel.Code("sh", "df -h"),
	}
	fmt.Println(text)
	// Output:
	// See the runbook (https://example.com/disk)
	//
	// df -h
}

func ExampleSecret() {
	settings := struct{ Token channel.Secret }{Token: "not-a-real-token"}
	fmt.Printf("%+v\n", settings)
	fmt.Println(string(settings.Token))
	// Output:
	// {Token:[secret]}
	// not-a-real-token
}
