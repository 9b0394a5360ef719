package main

import (
	"errors"
	"fmt"
	"go/token"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/internal/duration"
)

const prefix = "//distlock:guard"

// directive is one //distlock:guard line.
type directive struct {
	scope, name string
	quoted      bool     // scope or name was in quotes, so it is surely no constant's name
	values      []string // what was given to key or each
	each        bool
	as          string // the name to generate, if not the usual one
	options     []option
}

// modes returns the options that belong to d's own locks.
func (d directive) modes() []option {
	return slices.DeleteFunc(slices.Clone(d.options), func(o option) bool { return !o.isMode() })
}

// option is a distlock.Option, and what it takes to write it as code.
type option struct {
	value    distlock.Option
	function string
	argument any // a time.Duration, an int or nil
}

// isMode reports whether o is a lock's and not the whole call's. A Key has a
// method of the same name for each such option.
func (o option) isMode() bool {
	return o.function == "Shared" || o.function == "MaxHolders" || o.function == "Once"
}

func checkOptions(options []option) error {
	values := make([]distlock.Option, len(options))
	for i, o := range options {
		values[i] = o.value
	}
	return distlock.CheckOptions(values...)
}

// setting matches a leading word, or word=value. Spaces may follow a comma, and
// may stand on both sides of "=" but not on one: "name= fair" is a value left out.
var setting = regexp.MustCompile(`^([\w-]+)(?:(?:=|\s+=\s+)("(?:[^"\\]|\\.)*"|[^\s,="']+(?:\s*,\s*[^\s,="']+)*))?(?:\s+|$)`)

// findSetting returns what setting matches in text, whatever stands inside brackets.
func findSetting(text string) (match []string) {
	for span := range slices.Chunk(setting.FindStringSubmatchIndex(maskBrackets(text)), 2) {
		match = append(match, text[max(span[0], 0):max(span[1], 0)])
	}
	return match
}

// bareName is a name that needs no quotes. Any other may be a slip, as in
// "name=job, fair", or a template, and would name the wrong lock in silence.
var bareName = regexp.MustCompile(`^[\pL\pN_.:/-]*$`)

// parseDirective reads what follows the prefix.
func parseDirective(text string) (directive, error) {
	var d directive
	seen := map[string]bool{}
	for text = strings.TrimSpace(text); text != "" && !strings.HasPrefix(text, "//"); {
		match := findSetting(text)
		if match == nil {
			return d, fmt.Errorf("cannot read %q: write option=value, with spaces between options and commas between values", text)
		}
		text = text[len(match[0]):]
		word := optionName(match[1])
		if seen[word] {
			return d, fmt.Errorf("%s is given twice", match[1])
		}
		seen[word] = true
		if err := d.set(word, match[2]); err != nil {
			return d, fmt.Errorf("%s: %w", strings.TrimSpace(match[0]), err)
		}
	}
	switch {
	case seen["key"] && seen["each"]:
		return d, errors.New("key makes one lock and each makes several: choose one")
	case seen["once"] && seen["each"]:
		return d, errors.New("once remembers one lock and each makes several: put once on a line of its own, with the key that names the request")
	case seen["name"] && (seen["scope"] || d.values != nil):
		return d, errors.New("name is a whole key, so it cannot go with scope, key or each")
	case !seen["name"] && (!seen["scope"] || d.values == nil):
		return d, errors.New("say which lock: scope=S key=PARAMETER, scope=S each=PARAMETER, or name=N")
	}
	return d, checkOptions(d.options)
}

// optionName returns the one spelling of an option's name.
func optionName(typed string) string {
	return strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(typed))
}

func (d *directive) set(word, value string) (err error) {
	quoted := strings.HasPrefix(value, `"`)
	if quoted {
		if value, err = strconv.Unquote(value); err != nil {
			return errors.New("the quoted text is not a Go string")
		}
	}
	switch word {
	case "scope":
		d.scope, d.quoted = value, quoted
		return distlock.Scope(value).Err()
	case "name":
		d.name, d.quoted = value, quoted
		if !quoted && !bareName.MatchString(value) {
			return errors.New("a name is fixed text: if all of this is the name, put it in double quotes")
		}
		return distlock.Name(value).Err()
	case "key", "each":
		d.each = word == "each"
		d.values = splitValues(value)
		if slices.Contains(d.values, "") {
			return errors.New("a parameter is missing")
		}
		return nil
	case "as":
		d.as = value
		if !token.IsIdentifier(value) || !token.IsExported(value) {
			return errors.New("it takes the exported name to generate, such as as=Import")
		}
		return nil
	}
	o, err := parseOption(word, value)
	d.options = append(d.options, o)
	return err
}

var errUnknownOption = errors.New("unknown option: there are scope, key, each, name, wait, fair, shared, max-holders, once, lease, ttl, hold-at-least and as")

func parseOption(word, value string) (option, error) {
	switch word {
	case "wait":
		d, err := duration.ParseWait(value)
		return option{distlock.Wait(d), "Wait", d}, err
	case "lease":
		return timeOption(distlock.Lease, "Lease", value)
	case "holdatleast":
		return timeOption(distlock.HoldAtLeast, "HoldAtLeast", value)
	case "ttl":
		return timeOption(distlock.TTL, "TTL", value)
	case "once":
		return timeOption(distlock.Once, "Once", value)
	case "fair":
		return bareOption(distlock.Fair(), "Fair", value)
	case "shared":
		return bareOption(distlock.Shared(), "Shared", value)
	case "maxholders":
		n, err := strconv.Atoi(value)
		if err != nil {
			return option{}, fmt.Errorf("%q is not a number of holders", value)
		}
		return option{distlock.MaxHolders(n), "MaxHolders", n}, nil
	}
	return option{}, errUnknownOption
}

func timeOption(build func(time.Duration) distlock.Option, function, value string) (option, error) {
	d, err := duration.Parse(value)
	return option{build(d), function, d}, err
}

func bareOption(o distlock.Option, function, value string) (option, error) {
	if value != "" {
		return option{}, errors.New("it takes no value: write the word alone, or leave it out")
	}
	return option{o, function, nil}, nil
}
