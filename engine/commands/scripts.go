package commands

import "countersign/channel"

func (r *request) scripts() (channel.Text, error) { return nil, nil }
