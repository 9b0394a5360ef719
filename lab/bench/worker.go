package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"

	"github.com/distlock/distlock/internal/testserver"
)

// roleVariable makes this program a child of the benchmark.
const roleVariable = "DISTLOCK_BENCH_ROLE"

// A child is a process that answers each line of JSON with another.
//
// A worker, in Go or Java, is sent a job and answers {} when it has connected.
// It is then sent {} to start, and answers with the tally.
type child struct {
	cmd *exec.Cmd
	in  *json.Encoder
	out *json.Decoder
}

func startChild(cmd *exec.Cmd) (*child, error) {
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, testserver.DieWithParent()
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &child{cmd, json.NewEncoder(in), json.NewDecoder(out)}, nil
}

// startAs starts a build of this program in one of its roles.
func startAs(program, role string) (*child, error) {
	cmd := exec.Command(program)
	cmd.Env = append(os.Environ(), roleVariable+"="+role)
	return startChild(cmd)
}

func (c *child) ask(question, answer any) error {
	if err := c.in.Encode(question); err != nil {
		return err
	}
	return c.out.Decode(answer)
}

func (c *child) Close() {
	_ = c.cmd.Process.Kill()
	_ = c.cmd.Wait()
}

// delegate has every worker run j at the same time, and adds up their tallies.
func delegate(j job, workers ...*child) (sum tally, err error) {
	for _, w := range workers {
		if err := w.ask(j, &struct{}{}); err != nil {
			return sum, fmt.Errorf("preparing a worker: %w", err)
		}
	}
	for _, w := range workers {
		if err := w.in.Encode(struct{}{}); err != nil {
			return sum, fmt.Errorf("starting a worker: %w", err)
		}
	}
	for _, w := range workers {
		var t tally
		if err := w.out.Decode(&t); err != nil {
			return sum, fmt.Errorf("reading a worker's tally: %w", err)
		}
		sum.add(&t)
	}
	return sum, nil
}

// performApart runs j in workers of a program: one for each of its processes if
// they are to be separate, and otherwise one for all.
func performApart(program string, j job) (tally, error) {
	count := 1
	if j.Separate {
		count, j.Processes = j.Processes, 1
	}
	var workers []*child
	for range count {
		w, err := startAs(program, "worker")
		if err != nil {
			return tally{}, err
		}
		defer w.Close()
		workers = append(workers, w)
	}
	return delegate(j, workers...)
}

// work is a worker's side of one job.
func work() error {
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	var j job
	if err := in.Decode(&j); err != nil {
		return err
	}
	all := allContenders()
	c := all[slices.IndexFunc(all, func(c contender) bool { return c.name == j.Contender })]
	t, err := perform(c, j, func() error { return errors.Join(out.Encode(struct{}{}), in.Decode(&struct{}{})) })
	if err != nil {
		return err
	}
	return out.Encode(t)
}
