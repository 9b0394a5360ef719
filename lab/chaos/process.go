package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/distlock/distlock/internal/testserver"
)

// process is a worker, seen from the harness.
type process struct {
	assignment
	journal *journal
	cmd     *exec.Cmd
	stdin   io.WriteCloser
	stdout  io.Reader
}

func startProcess(program string, a assignment, logPath string) (p *process, err error) {
	text, err := json.Marshal(a)
	if err != nil {
		return nil, err
	}
	logFile, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	defer logFile.Close()

	p = &process{assignment: a, cmd: exec.Command(program)}
	p.cmd.Env = append(os.Environ(), workerVariable+"="+string(text))
	p.cmd.Stderr, p.cmd.SysProcAttr = logFile, testserver.DieWithParent()
	if p.journal, err = mapFile[journal](a.Journal); err != nil {
		return nil, err
	}
	if p.stdin, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if p.stdout, err = p.cmd.StdoutPipe(); err != nil {
		return nil, err
	}
	return p, p.cmd.Start()
}

// pauseDuring freezes the workers in some seats while meanwhile runs.
func pauseDuring(seats []*seat, meanwhile func() error) error {
	signalAll := func(signal syscall.Signal) (err error) {
		for _, s := range seats {
			err = errors.Join(err, s.blame("pausing", s.cmd.Process.Signal(signal)))
		}
		return err
	}
	return errors.Join(signalAll(syscall.SIGSTOP), meanwhile(), signalAll(syscall.SIGCONT))
}

// kill fails if the worker had already died by itself.
func (p *process) kill() error {
	_ = p.cmd.Process.Kill() // Wait tells whether it was still there
	err := p.cmd.Wait()
	if status, _ := p.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signal() == syscall.SIGKILL {
		return nil
	}
	return p.blame("it died early", err)
}

// drain returns when the worker has shut its Locker down.
func (p *process) drain() error {
	defer p.killIfStuck().Stop()
	_, askErr := io.WriteString(p.stdin, "\n")
	_, err := p.stdout.Read(make([]byte, 1))
	return p.blame("shutting down", errors.Join(askErr, err))
}

// dismiss has a drained worker close its Backend and exit.
func (p *process) dismiss() error {
	defer p.killIfStuck().Stop()
	return p.blame("exiting", errors.Join(p.stdin.Close(), p.cmd.Wait()))
}

// killIfStuck uses SIGQUIT, which leaves the worker's stacks in its log.
func (p *process) killIfStuck() *time.Timer {
	return time.AfterFunc(patience, func() { _ = p.cmd.Process.Signal(syscall.SIGQUIT) })
}

func (p *process) blame(when string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("worker %d (see its log): %s: %w", p.ID, when, err)
}
