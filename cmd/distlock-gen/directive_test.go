package main

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/distlock/distlock"
)

// spell writes d in one standard way.
func spell(d directive) string {
	text := "name=" + strconv.Quote(d.name)
	if d.name == "" {
		text = fmt.Sprintf("scope=%q %s=%q", d.scope, map[bool]string{false: "key", true: "each"}[d.each], strings.Join(d.values, ","))
	}
	if d.as != "" {
		text += " as=" + d.as
	}
	for _, o := range d.options {
		if text += " " + o.function; o.argument != nil {
			text += fmt.Sprint("=", o.argument)
		}
	}
	return text
}

var spellings = map[string]string{
	" scope=stock key=sku wait=3s":                                `scope="stock" key="sku" Wait=3s`,
	"\tScope = stock  EACH=a.B, c ,0 WAIT=1M":                     `scope="stock" each="a.B,c,0" Wait=1m0s`,
	` name="a // b" fair // why`:                                  `name="a // b" Fair`,
	` name=job wait="500 ms" shared`:                              `name="job" Wait=500ms Shared`,
	" name=job holdAtLeast=1s max_holders=3":                      `name="job" HoldAtLeast=1s MaxHolders=3`,
	" name=job:1 hold-at-least=1s lease=1h30m\r":                  `name="job:1" HoldAtLeast=1s Lease=1h30m0s`,
	` scope=s key=f(a, ") // ", ')') , g[A, B](c) TTL=5s // (why`: `scope="s" key="f(a, \") // \", ')'),g[A, B](c)" TTL=5s`,
	` name="a(" as=Import // b)`:                                  `name="a(" as=Import`,
	" name=job Once=1d":                                           `name="job" Once=24h0m0s`,
	" name=job wait=Forever":                                      `name="job" Wait=` + distlock.Forever.String(),
}

func TestDirectivesAreReadAsPeopleTypeThem(t *testing.T) {
	for text, want := range spellings {
		if d, err := parseDirective(text); err != nil || spell(d) != want {
			t.Errorf("%q: got %s, %v; want %s", text, spell(d), err, want)
		}
	}
}

var badDirectives = map[string]string{
	"":                                 "say which lock",
	"scope=s":                          "say which lock",
	"key=a":                            "say which lock",
	"scope=s key=a each=b":             "choose one",
	"name=n key=a":                     "whole key",
	"scope=a/b key=a":                  "1 to 64",
	"scope=s key":                      "parameter is missing",
	"scope=s key=a, wait=1s":           "cannot read",
	"scope=s key=a b":                  "b: unknown option",
	"name= fair":                       "cannot read",
	"name=nightly, fair":               "double quotes",
	"name=`nightly`":                   "double quotes",
	"name=stock:{sku}":                 "double quotes",
	"name='a b'":                       "cannot read",
	`name="\q"`:                        "not a Go string",
	`name=" "`:                         "empty",
	"name=n wiat=3s":                   "wiat=3s: unknown option",
	"name=n wait=3":                    "not a duration",
	"name=n wait=-1s":                  "negative",
	"name=n wait=3us":                  "under 1ms",
	"name=n wait=1s Wait=2s":           "twice",
	"name=n as=import":                 "exported name",
	"name=n ttl=1ms":                   "under 1s",
	"scope=s key=f(a b":                "b: unknown option",
	"name=n once":                      "not a duration",
	"name=n once=1h shared":            "cannot go with",
	"scope=s each=a once=1h":           "line of its own",
	"name=n fair=false":                "takes no value",
	"name=n max-holders=0":             "from 1",
	"name=n max-holders=two":           "not a number",
	"name=n shared max-holders=2":      "cannot go with",
	"name=n lease=1s hold-at-least=1m": "longer than",
	"name=n lease=forever":             "not a duration",
}

func TestBadDirectivesAreRefusedWithTheCause(t *testing.T) {
	for text, want := range badDirectives {
		if _, err := parseDirective(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestTyposAreToldFromProse(t *testing.T) {
	for _, line := range []string{
		"// distlock:guard scope=s key=a", "// distlock:guard", "//distlock: guard name=n", "//Distlock:Guard name=n",
		"//distlock:gaurd name=n", "//distlok:guard name=n", "//distlock guard name=n", "//distlock:lock name=n",
		"// distlock:lock name=n", "/* distlock:guard name=n */", " * distlock:guard name=n", "///distlock:guard name=n",
		"// @distlock.Guard name=n", "//dist-lock:guard name=n", "//lock:guard scope=s key=a", "//distlock:guardname=n",
	} {
		if _, ok := cutPrefix(line); ok || !resemblesDirective(line) {
			t.Errorf("%q would not be reported", line)
		}
	}
	for _, line := range []string{
		"//", "// distlock guards this.", "// Use //distlock:guard name=n.", "//\t//distlock:guard name=n",
		"// distlock: lock is busy", "//go:generate go tool distlock-gen", "// Note: guard n=0 here",
	} {
		if resemblesDirective(line) {
			t.Errorf("%q would be reported", line)
		}
	}
}

func TestStrayOptionsAreToldFromProse(t *testing.T) {
	given := optionWords("scope=s key=a wait=10s fair")
	for line, want := range map[string]string{
		"// shared":                       "shared",
		"//\tMax_Holders = 3 // per user": "Max_Holders=3",
		"/* shared, once=1h */":           "shared once=1h",
		"// fair":                         "fair", // it may be meant for another of the directives
		"// scope=s key=b, c":             "key=b",
		"// lease=1m since it is slow":    "lease=1m",
		"// wait=3":                       "wait=3",

		"//":                                 "",
		"// Shared state is read here.":      "",
		"// once":                            "",
		"// wait=10s: the database is slow.": "",
		"// `wait=0` would refuse at once.":  "",
		"// With wait=0 it would fail.":      "",
		"// n=3":                             "",
		"//distlock:guard name=n fair":       "",
		"//nolint:errcheck // shared":        "",
	} {
		if got := strayOption(line, given); got != want {
			t.Errorf("%q: got %q, want %q", line, got, want)
		}
	}
}

func FuzzParseDirective(f *testing.F) {
	for _, seeds := range []map[string]string{spellings, badDirectives} {
		for text := range seeds {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		resemblesDirective(text)
		strayOption(text, nil)
		d, err := parseDirective(text)
		if err != nil {
			return
		}
		if (d.name == "") == (d.scope == "") || (d.scope == "") != (d.values == nil) {
			t.Fatalf("%+v does not name exactly one kind of key", d)
		}
		for _, o := range d.options {
			if wait, ok := o.argument.(time.Duration); ok && wait < 0 || distlock.CheckOptions(o.value) != nil {
				t.Fatalf("accepted %+v", o)
			}
		}
		d.quoted = true
		if again, err := parseDirective(spell(d)); err != nil || !reflect.DeepEqual(again, d) {
			t.Fatalf("%s was read as %+v, %v; want %+v", spell(d), again, err, d)
		}
	})
}

// A value that is split wrongly would be another lock.
func FuzzACallsArgumentsNeverEndItsValue(f *testing.F) {
	for _, text := range []string{"", `", wait=1s // `, `\`, "(`'", ")]"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		call := fmt.Sprintf("f(%q, g[int](%#q), %q)", text, text, []rune(text + "'")[0])
		d, err := parseDirective(" scope=s key=a, " + call + ".ID,b fair // " + text)
		if want := []string{"a", call + ".ID", "b"}; err != nil || !reflect.DeepEqual(d.values, want) || len(d.options) != 1 {
			t.Fatalf("got %+v, %v; want %q", d, err, want)
		}
	})
}
