package operator

import (
	"bufio"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

const yesFlag = "yes"

var errInterruptedEarly = errors.New("interrupted; nothing was changed")

// asksFirst gives a command the flag that confirm reads.
func asksFirst(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolP(yesFlag, "y", false, "do not ask first")
	return cmd
}

// confirm returns nil if the user has given --yes, or answers the question with yes on a terminal.
func confirm(cmd *cobra.Command, question string) error {
	if yes, _ := cmd.Flags().GetBool(yesFlag); yes {
		return nil
	}
	input, isFile := cmd.InOrStdin().(*os.File)
	if !isFile || !term.IsTerminal(int(input.Fd())) {
		return usageError("nothing was changed, since there is no terminal to ask on. Give --yes to go ahead")
	}

	cmd.PrintErrf("\n%s [y/N] ", question)
	answers := make(chan string, 1)
	go func() {
		// An input that ends counts as no, whatever came before.
		answer, err := bufio.NewReader(input).ReadString('\n')
		if err != nil {
			answer = ""
		}
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case <-cmd.Context().Done():
		cmd.PrintErrln()
		return errInterruptedEarly
	case answer := <-answers:
		if answer != "y" && answer != "yes" {
			return errors.New("nothing was changed")
		}
		return nil
	}
}
