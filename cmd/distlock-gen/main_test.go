package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/tools/txtar"
)

var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "distlock-gen")
	if err != nil {
		panic(err)
	}
	binary = filepath.Join(dir, "distlock-gen.exe")
	if out, err := exec.Command("go", "build", "-o", binary, ".").CombinedOutput(); err != nil {
		panic(string(out))
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		_ = os.RemoveAll(dir)
		os.Exit(code)
	}))
}

// module is a user's module that depends on this checkout.
type module struct {
	*testing.T
	dir string
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newModule(t *testing.T) module {
	t.Parallel()
	m, root := module{t, t.TempDir()}, must(filepath.Abs("../.."))
	goMod := strings.Replace(string(must(os.ReadFile("../../go.mod"))), distlockPath, "example.com/app", 1)
	m.write("go.mod", fmt.Sprintf("%s\nrequire %s v0.0.0\nreplace %[2]s => %q\n", goMod, distlockPath, root))
	m.write("go.sum", string(must(os.ReadFile("../../go.sum"))))
	return m
}

func (m module) write(name, text string) {
	path := filepath.Join(m.dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		m.Fatal(err)
	}
}

func (m module) unpack(archive string) {
	for _, file := range must(txtar.ParseFile(archive)).Files {
		m.write(file.Name, string(file.Data))
	}
}

func (m module) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(m.dir, name))
	return string(text)
}

func (m module) run(program string, args ...string) (string, error) {
	cmd := exec.CommandContext(m.Context(), program, args...)
	cmd.Dir, cmd.Env = m.dir, append(os.Environ(), "GOWORK=off")
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (m module) succeeds(program string, args ...string) {
	m.Helper()
	if out, err := m.run(program, args...); err != nil {
		m.Fatalf("%v: %v\n%s\n%s", args, err, out, m.read(outputName))
	}
}

func (m module) fails(want string, args ...string) {
	m.Helper()
	if out, err := m.run(binary, args...); err == nil || !strings.Contains(out, want) {
		m.Fatalf("%v: got %v, %q; want %q", args, err, out, want)
	}
}

func TestGeneratedCodeTakesTheRightLocksForEveryShape(t *testing.T) {
	m := newModule(t)
	m.unpack("testdata/shapes.txtar")
	m.succeeds(binary)
	m.succeeds("go", "test", ".")
	for _, options := range []string{
		"distlock2.Shared(), distlock2.Fair(), distlock2.Wait(distlock2.Forever),",
		"distlock2.MaxHolders(2), distlock2.Lease(90*time.Minute), distlock2.HoldAtLeast(1500000*time.Nanosecond),",
		"}, distlock2.Fair(), distlock2.Wait(1*time.Minute),",
	} {
		if !strings.Contains(m.read(outputName), options) {
			t.Errorf("the output lacks %s", options)
		}
	}
}

const preamble = "package p\nimport \"context\"\ntype C = context.Context\n"

// shop is a file whose interface's body starts on line 5.
func shop(body string) string { return preamble + "type Shop interface {\n" + body + "\n}\n" }

func TestStaleOutputIsReportedAndReplaced(t *testing.T) {
	m := newModule(t)
	m.write("p.go", shop("//distlock:guard name=a\nBuy(C) error"))
	m.write("unrelated/p.go", "package unrelated")
	stale := "<<<<<<< HEAD\n" + header + "\npackage old\nimport \"example.com/gone\"\nfunc NewLockedShop("
	m.write(outputName, stale)
	if m.fails("stale", "-check"); m.read(outputName) != stale {
		t.Fatal("-check wrote the output")
	}
	m.succeeds(binary)
	m.write(outputName, strings.ReplaceAll(m.read(outputName), "\n", "\r\n"))
	m.succeeds(binary, "-check", "./...")

	m.write("p.go", shop("//distlock:guard name=a\nBuy(C) error\n//distlock:guard name=a\nSell(C) error"))
	if out, err := m.run("go", "build", "."); err == nil || !strings.Contains(out, "missing method Sell") {
		t.Errorf("a method added since generation compiled: %s", out)
	}
	m.write("p.go", "package p")
	m.fails("delete the file")
}

func TestAUsersOwnFileIsNeverOverwritten(t *testing.T) {
	m := newModule(t)
	m.write("p.go", "package p")
	m.fails("no function or method")
	m.write(outputName, "package p // mine")
	if m.fails("rename it"); m.read(outputName) != "package p // mine" {
		t.Error("it was overwritten")
	}
	m.fails("nowhere", "./nowhere")
}

func TestMistakesAreReportedWithFileAndLine(t *testing.T) {
	const good, byID = "//distlock:guard name=n\n", "//distlock:guard scope=s key=id"
	const request = "type R struct{ ID int }\nfunc (R) Get() int { return 0 }\n"
	expectMistakes(t, []mistake{
		{shop("// distlock:guard name=n\nBuy(C) error"), "p.go:5", "looks like a directive"},
		{shop("//distlock:guard name=n wiat=1s\nBuy(C) error"), "p.go:5", "unknown option"},
		{shop("//distlock:guard name=n wait=1s\n//distlock:guard name=m wait=2s\nBuy(C) error"), "p.go:6", "one line only"},
		{shop("//distlock:guard name=n lease=1s\n//distlock:guard name=m hold-at-least=1m\nBuy(C) error"), "p.go:6", "longer than"},
		{shop(good + "// max-holders=3\nBuy(C) error"), "p.go:6", "max-holders=3 would do nothing"},
		{preamble + "// shared\n//\n" + good + "func buy(C) error { return nil }", "p.go:4", "shared would do nothing"},
		{shop(good + "\nBuy(C) error"), "p.go:5", "would do nothing"},
		{shop("Buy(C) error " + good + "Sell(C) error"), "p.go:5", "would do nothing"},
		{shop(good + "error"), "p.go:5", "would do nothing"},
		{shop(good + "Buy(C) error\n~int"), "p.go:5", "would do nothing"},
		{preamble + good + "type Shop interface{ Buy(C) error }", "p.go:4", "would do nothing"},
		{preamble + "func f() { type I interface {\n" + good + "Buy(C) error } }", "p.go:5", "would do nothing"},
		{shop(good + "Buy(C) error"), "p_test.go:5", "is a test"},
		{shop(good + "Buy(C) error"), "p_plan9.go:5", "build constraint"},
		{shop(good + "Buy(int) error"), "p.go:5", "first parameter"},
		{shop(good + "Buy(C) int"), "p.go:5", "last result"},
		{shop(byID + "\nBuy(c C, sku int) error"), "p.go:5", `no parameter is "id": after the context there are [0 sku]`},
		{shop("//distlock:guard scope=s key=1\nBuy(C, int) error"), "p.go:5", `no parameter is "1"`},
		{shop(byID + "\nBuy(id C) error"), "p.go:5", `no parameter is "id"`},
		{shop(byID+".Id\nBuy(c C, id R) error") + request, "p.go:5", `no field or method "Id"`},
		{shop(byID+".Get\nBuy(c C, id R) error") + request, "p.go:5", "written Get()"},
		{shop(byID+".ID()\nBuy(c C, id R) error") + request, "p.go:5", "leave out the ()"},
		{shop(byID + "\nBuy(c C, id ...int) error"), "p.go:5", "use each="},
		{shop("//distlock:guard scope=s each=0\nBuy(C, []R) error") + request, "p.go:5", "p.R cannot name a lock"},
		{shop("//distlock:guard scope=Stock key=0\nBuy(C, int) error") + `const Stock = "stock"`, "p.go:5", `write "stock"`},
		{shop("//distlock:guard scope=Stock key=0\nBuy(C, int) error") + `var Stock = "stock"`, "p.go:5", "also a variable"},
		{shop("//distlock:guard scope=scopes.Stock key=0\nBuy(C, int) error"), "p.go:5", "another package"},
		{shop("//distlock:guard name=job\nRun(c C, job string) error"), "p.go:5", "also a parameter"},
		{shop("//distlock:guard name=r.ID\nRun(c C, r R) error") + request, "p.go:5", "also a parameter"},
		{shop(good + "Buy(C) error\nMissing"), "p.go:7", "undefined: Missing"},
		{shop(good + "Buy(C) error\nSell(,"), "p.go:7", "expected"},
		{shop(good+"Buy(C) error") + "func NewLockedShop() {}", "p.go:4", "is taken"},
		{shop("A\nB") + "type A interface {\n" + good + "Buy(C) error }\ntype B interface {\n//distlock:guard name=m\nBuy(C) error }", "p.go:12", "also embedded"},
		{shop("//distlock:guard name=n as=Sell\nBuy(C) error"), "p.go:5", "keeps its own name"},
	})
}

// mistake is the text of a package's file, and where and how it must be refused.
type mistake struct{ text, place, want string }

func expectMistakes(t *testing.T, mistakes []mistake) {
	t.Helper()
	m := newModule(t)
	for i, mistake := range mistakes {
		file, _, _ := strings.Cut(mistake.place, ":")
		m.write(fmt.Sprintf("m%d/doc.go", i), "package p")
		m.write(fmt.Sprintf("m%d/%s", i, file), mistake.text)
	}
	out, err := m.run(binary, "./...")
	if err == nil {
		t.Error("it succeeded")
	}
	for i, mistake := range mistakes {
		dir := "m" + strconv.Itoa(i)
		reported := slices.ContainsFunc(strings.Split(out, "\n"), func(line string) bool {
			return strings.Contains(line, filepath.Join(dir, mistake.place)+":") && strings.Contains(line, mistake.want)
		})
		if !reported || outputsIn(filepath.Join(m.dir, dir)) != nil {
			t.Errorf("want %q at %s/%s, and no output", mistake.want, dir, mistake.place)
		}
	}
	if t.Failed() {
		t.Log(out)
	}
}

// The rule for values exists twice, for reflect's types and for the compiler's.
func TestTypesAreRefusedAtGenerationExactlyIfTheyWouldBeAtRunTime(t *testing.T) {
	const declarations = `import ("database/sql"; "database/sql/driver"; "time")
		type (Column struct{ N int }; Columns []int; Loose struct{}; Booking struct{ time.Time; Room string })
		type (Wrapped struct{ sql.NullString; Valid bool; Mark struct{} }; Hiding struct{ *Column; Shard int }; Labelled struct{ Text; Label string })
		func (*Column) Value() (driver.Value, error) { return nil, nil }
		func (Columns) Value() (driver.Value, error) { return nil, nil }
		func (Loose) Value() (any, error) { return nil, nil }
		type (Day time.Time; Stamp struct{ time.Time }; Text struct{}; Odd struct{}; Byte uint8; Loop *Loop; Price float64)
		func (*Text) MarshalText() ([]byte, error) { return nil, nil }
		func (Price) MarshalText() ([]uint8, error) { return nil, nil }
		func (Odd) MarshalText() string { return "" }
	`
	kinds := strings.Fields(`string int8 uint64 uintptr bool float64 complex128 **int []byte []Byte [16]byte [15]byte []int any error
		time.Time *time.Time time.Duration time.Timer Day Stamp Text *Text Odd Loop Price struct{} map[int]int func()
		sql.NullString *sql.NullTime sql.NullFloat64 sql.Null[int] sql.Null[Odd] sql.Null[*Text] Column Columns Loose Booking Wrapped Hiding Labelled`)
	var methods, checks string
	for i, kind := range kinds {
		methods += fmt.Sprintf("//distlock:guard scope=s key=0\nM%d(context.Context, %s) error\n", i, kind)
		checks += fmt.Sprintf("check[%s](%d)\n", kind, i)
	}
	m := newModule(t)
	// This module's path lets it import the internal package.
	m.write("go.mod", strings.Replace(m.read("go.mod"), "example.com/app", distlockPath+"/app", 1))
	m.write("p.go", fmt.Sprintf(`package main
		import ("context"; "reflect"; "%s/internal/keyenc")
		%s
		type Shop interface {%s}
		func check[T any](i int) { if keyenc.CheckType(reflect.TypeFor[T]()) != nil { print("guard M", i, ": ") } }
		func main() {%s}`, distlockPath, declarations, "\n"+methods, checks))
	atGeneration, _ := m.run(binary)
	atRunTime, err := m.run("go", "run", ".")
	if err != nil || atRunTime == "" {
		t.Fatal(err, atRunTime)
	}
	for i, kind := range kinds {
		refusal := fmt.Sprintf("guard M%d: ", i)
		if got, want := strings.Contains(atGeneration, refusal), strings.Contains(atRunTime, refusal); got != want {
			t.Errorf("%s: refused at generation is %v, at run time %v", kind, got, want)
		}
	}
}
