package channeltest_test

import (
	"context"
	"fmt"

	"countersign/channel"
	"countersign/channel/channeltest"
)

// A Fake is both an adapter and the service behind it, so a test can read what was sent.
func ExampleFake() {
	fake := channeltest.NewFake()
	_, err := fake.Send(context.Background(), channel.Message{
		To:      fake.Room(),
		Text:    channel.Plain("Restart the web server?"),
		Actions: []channel.Action{{Label: "Approve", Command: "approve p1"}},
	})
	if err != nil {
		fmt.Println(err)
	}
	for _, post := range fake.Posts(fake.Room()) {
		fmt.Println(post.Text, post.Buttons)
	}
	// Output: Restart the web server? [Approve]
}
