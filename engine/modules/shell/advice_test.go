package shell

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyACommandThatLooksGetsAPattern(t *testing.T) {
	for written, want := range map[string]string{
		"git status": "git status", "git -C shop log --oneline -5": "git -C shop log --oneline -5", "git diff HEAD~1 -- a.go": "git diff HEAD~1 -- a.go",
		"kubectl get pods -n shop": "kubectl get pods -n shop", `grep -r "a b" .`: "grep *", "pwd": "pwd *",
		"git diff --output=a": "", "git diff --ext-diff": "", "git -c a=b status": "", "git push": "", "git status\nrm a": "", "git diff *": "",
		"kubectl get pods --kubeconfig a": "", "kubectl get Secrets": "", "kubectl delete pod a": "",
		"cat a >b": "", "cat $(ls)": "", "ls | sh": "", "./ls": "", "find .": "", "sort -o a": "", "": "",
	} {
		assert.Equal(t, want, lookingPattern(written, false, nil), written)
	}
	assert.Equal(t, "kubectl get pods", lookingPattern("kubectl get pods", true, nil))
	assert.Empty(t, lookingPattern("ls", true, nil))
}
