package shell

import (
	"countersign/approvals/command"
	"countersign/engine/modules/shell/shellscan"
	"countersign/engine/tool"
)

const startsOtherCode = "its arguments, or a repository's hooks or settings, could make it start other code"

// codeOf tells the rules on commands what a command runs beyond its own words. An operator who
// allows make knows that it runs the workspace's code; one who allows git status or find does not expect that.
func codeOf(text string, report shellscan.Report) tool.Code {
	code := tool.Code{Unknown: report.Reach == shellscan.Everything}
	for _, f := range report.Files {
		code.Scripts = append(code.Scripts, f.Text)
	}
	if shellscan.IsUtility(command.Program(text)) && report.RunsMore() {
		code.Hidden = startsOtherCode
	}
	return code
}
