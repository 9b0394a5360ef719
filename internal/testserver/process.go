package testserver

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
)

// Process is one server's operating-system process. Its methods are safe for
// concurrent use.
type Process struct {
	dir     string
	command []string
	answers func() error
	// attributes are those of each start. They default to DieWithParent's.
	attributes *syscall.SysProcAttr
	// killSignal ends the process at once, with all that it has forked.
	killSignal syscall.Signal

	mu      sync.Mutex
	current *os.Process // nil while it is down
	exited  chan struct{}
	paused  bool
	retired bool
}

// newProcess writes config to a file in a new directory, where command will run.
func (s *site) newProcess(configFile string, config, command []string, answers func() error) (*Process, error) {
	dir, err := os.MkdirTemp(s.dir, "")
	if err != nil {
		return nil, err
	}
	p := &Process{dir: dir, command: command, answers: answers, attributes: DieWithParent(), killSignal: syscall.SIGKILL}
	s.onClose(p.retire)
	return p, os.WriteFile(filepath.Join(dir, configFile), []byte(strings.Join(config, "\n")+"\n"), 0o600)
}

// Kill ends the process as a crash does, if it runs, and waits until it has gone.
func (p *Process) Kill() { p.stop(p.killSignal) }

func (p *Process) stop(signal syscall.Signal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.end(signal)
}

// Restart kills the process if it runs, starts it on the same ports and files,
// and waits until it answers.
func (p *Process) Restart() error {
	exited, err := p.spawn()
	if err != nil {
		return err
	}
	var died error
	err = await(p.command[0]+" to answer", func() error {
		select {
		case <-exited:
			died = errors.New(p.command[0] + " exited")
			return nil
		default:
			return p.answers()
		}
	})
	if err = errors.Join(err, died); err != nil {
		return fmt.Errorf("%w; its log:\n%s", err, p.Log())
	}
	return nil
}

// Pause freezes the process with SIGSTOP. Its connections stay open.
func (p *Process) Pause() { p.setPaused(true, syscall.SIGSTOP) }

// Resume undoes Pause.
func (p *Process) Resume() { p.setPaused(false, syscall.SIGCONT) }

// Running reports whether the process is neither killed nor paused.
func (p *Process) Running() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.current != nil && !p.paused
}

// Log returns what the process has printed, over all its restarts.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.logFile()) // there is none before the start or after Close
	return string(text)
}

func (p *Process) logFile() string { return filepath.Join(p.dir, "output.log") }

func (p *Process) spawn() (exited <-chan struct{}, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.retired {
		return nil, errors.New("the server is closed")
	}
	p.end(p.killSignal)
	log, err := os.OpenFile(p.logFile(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := exec.Command(p.command[0], p.command[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = p.dir, log, log, p.attributes
	started, done := make(chan error), make(chan struct{})
	go func() {
		// The parent, for Pdeathsig, is the thread that forked. Keep it alive.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(done)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // it ends by being killed
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	p.current, p.exited, p.paused = cmd.Process, done, false
	return done, nil
}

func (p *Process) end(signal syscall.Signal) {
	if p.current == nil {
		return
	}
	_ = p.current.Signal(signal) // it may have exited already
	if p.paused {
		p.signalFamily(syscall.SIGCONT) // or only SIGKILL would be acted on
	}
	<-p.exited
	p.current = nil
}

// signalFamily signals the process and its children. PostgreSQL serves each
// connection from a child, in a process group of its own.
func (p *Process) signalFamily(signal syscall.Signal) {
	if p.current.Signal(signal) != nil {
		return // it has exited, and its id may be another's by now
	}
	for _, child := range children(p.current.Pid) {
		_ = syscall.Kill(child, signal) // it may have exited already
	}
}

func (p *Process) retire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.retired = true
	p.end(p.killSignal)
}

func (p *Process) setPaused(paused bool, signal syscall.Signal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current != nil {
		p.signalFamily(signal)
		p.paused = paused
	}
}
