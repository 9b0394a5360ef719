// Command bench measures distlock beside other lock libraries, on servers that
// it starts itself, and says which targets are met.
//
//	go run ./lab/bench                        everything
//	go run ./lab/bench -list                  the rows and the contenders
//	go run ./lab/bench -rows '^hot$' -java=false
//	go run ./lab/bench -rows '^new$' -contenders distlock -cpuprofile cpu.prof
//	go run ./lab/bench -write                 also rewrites lab/bench/results.md, the chart and what -publish does
//	go run ./lab/bench -publish               the rows of the README and docs/performance.md
//	go run ./lab/bench -publish-sale          that page's sale, on PostgreSQL
//	go run ./lab/bench -against OTHER         distlock alone, beside another build of this command
//
// The workloads are in rows.go and costs.go, and the peers in contenders.go.
// Exclusion is checked in every run. The command fails if distlock admits a
// second holder or returns an error other than ErrBusy, but not for a missed target.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/redis/go-redis/v9/logging"
)

func main() {
	log.SetFlags(0)
	logging.Disable() // go-redis reports each dial that a Close interrupts
	var err error
	switch os.Getenv(roleVariable) {
	case "worker":
		err = work()
	case "link":
		err = relay()
	default:
		err = command(os.Args[1:], os.Stdout)
	}
	if err != nil {
		log.Fatal("bench: ", err)
	}
}

func command(args []string, out io.Writer) (err error) {
	b, err := newBench()
	if err != nil {
		return err
	}
	defer b.Close()
	rowPattern, contenderPattern := regexp.MustCompile(""), regexp.MustCompile("")
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.TextVar(rowPattern, "rows", rowPattern, "run the rows whose ids match this `regexp`")
	flags.TextVar(contenderPattern, "contenders", contenderPattern, "run the contenders whose names match this `regexp`")
	flags.IntVar(&b.rounds, "rounds", 3, "how many times the finalists alternate")
	flags.DurationVar(&b.duration, "duration", time.Second, "the measured part of a run; a qualifying run is 0.3 of it, and one of row hot 3.5 times it")
	flags.DurationVar(&b.warm, "warm", 6*time.Second, "how long to warm each Java peer, and the ZooKeeper server")
	java := flags.Bool("java", true, "run Redisson and Curator, if a JDK and Maven are installed")
	cpuProfile := flags.String("cpuprofile", "", "write a CPU profile of distlock's runs to this `file`")
	list := flags.Bool("list", false, "list the rows and the contenders, and run nothing")
	write := flags.Bool("write", false, "replace "+resultsFile+" with these rows, the chart if the sweep is among them, and the tables of -publish if all are")
	publish := flags.Bool("publish", false, "run the rows that users' pages show, with the Go peers, and rewrite those pages' tables")
	publishSale := flags.Bool("publish-sale", false, "run the sale on PostgreSQL, and rewrite its table in "+performanceFile)
	against := flags.String("against", "", "compare distlock's rates with those of another build of this `program`, and run no peers")
	root := flags.String("root", ".", "the repository's `directory`, which -write and -publish write in")
	_ = flags.Parse(args) // it exits on an error

	if *publish {
		rowPattern, *java = publishedRows(), false
	}
	if *publishSale {
		rowPattern, *java = regexp.MustCompile("^sale"), false
	}
	if err := javaMissing(); *java && err != nil {
		log.Print("skipping Redisson and Curator, which need a JDK and Maven: ", err)
		*java = false
	}
	b.contenders = slices.DeleteFunc(allContenders(), func(c contender) bool {
		return !contenderPattern.MatchString(c.name) || c.open == nil && !*java
	})
	rows := slices.DeleteFunc(allRows(), func(r row) bool {
		return !rowPattern.MatchString(r.id) || !slices.ContainsFunc(b.contenders, r.admits)
	})
	costs := slices.DeleteFunc(allCosts(), func(c cost) bool {
		return !rowPattern.MatchString(c.id) || !contenderPattern.MatchString(subject)
	})
	switch {
	case flags.NArg() > 0:
		return fmt.Errorf("unexpected argument %q: choose rows with -rows", flags.Arg(0))
	case b.rounds < 1 || b.duration <= 0:
		return errors.New("-rounds and -duration must be positive")
	case *against != "" && b.rounds < 5:
		return errors.New("-against needs -rounds of 5 or more, to judge the noise")
	case *publish && *publishSale, (*publish || *publishSale) && (*write || *against != "" || contenderPattern.String() != ""):
		return errors.New("-publish and -publish-sale do not go with each other, -write, -against or -contenders")
	case len(rows)+len(costs) == 0:
		return errors.New("nothing matches -rows and -contenders: see -list")
	case *list:
		listing(rows, costs, b.contenders, out)
		return nil
	case *against != "":
		return b.compare(*against, rows, out)
	}

	if *write || *publish { // fail now, and not after the whole run
		if err := repository(*root).check(); err != nil {
			return err
		}
	}
	if *publishSale {
		if _, _, err := repository(*root).around(saleSection()); err != nil {
			return err
		}
	}
	if *cpuProfile != "" {
		if b.profiles, err = os.MkdirTemp("", "distlock-bench"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, mergeProfiles(b.profiles, *cpuProfile), os.RemoveAll(b.profiles)) }()
	}

	results, err := b.measureAll(rows, costs, out)
	switch {
	case err == nil && *write && rowPattern.String()+contenderPattern.String() == "":
		return errors.Join(repository(*root).write(b.notes, results), repository(*root).publish(b.notes, results))
	case err == nil && *write:
		return repository(*root).write(b.notes, results)
	case err == nil && *publish:
		return repository(*root).publish(b.notes, results)
	case err == nil && *publishSale:
		return repository(*root).rewrite(saleSection(), b.notes, results)
	}
	return err
}

// measureAll prints each row as it ends. One that fails does not stop the rest.
func (b *bench) measureAll(rows []row, costs []cost, out io.Writer) (results []result, failures error) {
	began := time.Now()
	b.note("%s", hardware())
	b.note("%s", goVersions())
	b.note("Medians of %d alternating rounds of %v; spread is the range of the rates over their median", b.rounds, b.duration)
	finish := func(r result, err error) {
		if err != nil {
			log.Printf("%s FAILED: %v\n\n", r.id, err)
			failures = errors.Join(failures, fmt.Errorf("%s: %w", r.id, err))
			return
		}
		r.print(out)
		results = append(results, r)
	}
	for _, r := range rows {
		standings, err := b.measure(r)
		done := result{id: r.id, title: r.String(), standings: standings, findings: r.findings(standings)}
		if r.sweep {
			done.callers = r.Processes * r.Callers
		}
		finish(done, err)
	}
	for _, c := range costs {
		findings, err := b.measureCost(c)
		finish(result{id: c.id, title: c.String(), findings: findings}, err)
	}
	if misses := summary(results, func(r result) bool { return r.has(missed) }); len(results) > 1 && len(misses) > 1 {
		fmt.Fprintln(out, "Rows with a missed target:")
		misses.print(out)
	}
	log.Print("took ", time.Since(began).Round(time.Second))
	return results, failures
}

func listing(rows []row, costs []cost, contenders []contender, out io.Writer) {
	workloads, names := table{{"row", "workload"}}, table{{"contender"}}
	for _, r := range rows {
		workloads = append(workloads, []string{r.id, r.String()})
	}
	for _, c := range costs {
		workloads = append(workloads, []string{c.id, c.String()})
	}
	for _, c := range contenders {
		names = append(names, []string{c.name})
	}
	workloads.print(out)
	names.print(out)
}
