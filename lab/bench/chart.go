package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// A curve is one library across the sweep, at its fastest setting for each point.
type curve struct {
	library string
	callers []float64
	points  []*standing
}

func curves(sweep []result) (all []*curve) {
	for _, r := range sweep {
		for _, s := range r.standings {
			library, _, _ := strings.Cut(s.name, "-")
			i := slices.IndexFunc(all, func(c *curve) bool { return c.library == library })
			if i < 0 {
				i, all = len(all), append(all, &curve{library: library})
			}
			c := all[i]
			if last := len(c.points) - 1; last < 0 || c.callers[last] != float64(r.callers) {
				c.callers, c.points = append(c.callers, float64(r.callers)), append(c.points, s)
			} else if s.value(rate) > c.points[last].value(rate) {
				c.points[last] = s
			}
		}
	}
	return all
}

// pen returns a library's stroke, in colours that the colour-blind can tell apart.
func pen(library string) string {
	return map[string]string{
		subject:       `stroke="#0072b2" stroke-width="3.5"`,
		mutex:         `stroke="#777" stroke-width="1.5" stroke-dasharray="5 4"`,
		"redsync":     `stroke="#e69f00" stroke-width="2"`,
		"bsm":         `stroke="#009e73" stroke-width="2"`,
		"rueidislock": `stroke="#cc79a7" stroke-width="2"`,
		"redisson":    `stroke="#d55e00" stroke-width="2"`,
	}[library]
}

const plotWidth, plotHeight = 340, 250

// chart draws rate and p99 wait against the number of callers, as SVG.
func chart(sweep []result) string {
	var s strings.Builder
	s.WriteString(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 900 410" font-family="sans-serif" font-size="12" fill="#222">
<rect width="900" height="410" fill="#fff"/>
<text x="450" y="24" text-anchor="middle" font-size="14">One hot key on Redis, stock body, 4 processes; each peer at its fastest setting</text>
`)
	all := curves(sweep)
	plot(&s, 85, "Calls a second (higher is better)", all, rate)
	plot(&s, 530, "p99 wait (lower is better, log scale)", all, p99)
	for i, c := range all {
		x := 85 + 135*i
		fmt.Fprintf(&s, `<path d="M%d 388h28" %s/><text x="%d" y="392">%s</text>`+"\n", x, pen(c.library), x+34, c.library)
	}
	return s.String() + "</svg>\n"
}

func plot(s *strings.Builder, left int, title string, all []*curve, m metric) {
	var values []float64
	for _, c := range all {
		for _, point := range c.points {
			values = append(values, point.value(m))
		}
	}
	ticks, height := linearAxis(values)
	if m != rate {
		ticks, height = logAxis(values)
	}
	callers := all[0].callers
	x := func(n float64) float64 {
		return plotWidth * math.Log(n/callers[0]) / math.Log(slices.Max(callers)/callers[0])
	}
	y := func(v float64) float64 { return plotHeight * (1 - height(v)) }

	fmt.Fprintf(s, `<g transform="translate(%d 70)"><text y="-16" font-weight="bold">%s</text>`+"\n", left, title)
	for _, tick := range ticks {
		fmt.Fprintf(s, `<path d="M0 %.1fh%d" stroke="#ddd"/><text x="-8" y="%.1f" text-anchor="end">%s</text>`+"\n", y(tick), plotWidth, y(tick)+4, m.show(tick))
	}
	for _, n := range callers {
		fmt.Fprintf(s, `<text x="%.1f" y="%d" text-anchor="middle">%s</text>`+"\n", x(n), plotHeight+18, showCount(n))
	}
	fmt.Fprintf(s, `<text x="%d" y="%d" text-anchor="middle">callers in all</text>`+"\n", plotWidth/2, plotHeight+38)
	for _, c := range slices.Backward(all) { // distlock is first, and goes on top
		var points []string
		for i, point := range c.points {
			points = append(points, fmt.Sprintf("%.1f,%.1f", x(c.callers[i]), y(point.value(m))))
		}
		fmt.Fprintf(s, `<polyline points="%s" fill="none" stroke-linejoin="round" %s/>`+"\n", strings.Join(points, " "), pen(c.library))
	}
	s.WriteString("</g>\n")
}

// linearAxis returns round ticks that span values, and a value's height from 0 to 1.
func linearAxis(values []float64) (ticks []float64, height func(float64) float64) {
	top := max(slices.Max(values), 10)
	step := math.Pow(10, math.Floor(math.Log10(top)))
	if top/step < 3 {
		step /= 2
	}
	for i := range int(math.Ceil(top/step)) + 1 {
		ticks = append(ticks, float64(i)*step)
	}
	return ticks, func(v float64) float64 { return v / slices.Max(ticks) }
}

// logAxis is linearAxis with a tick at each power of ten.
func logAxis(values []float64) (ticks []float64, height func(float64) float64) {
	power := func(v float64) float64 { return math.Log10(max(v, 1)) }
	low, high := math.Floor(power(slices.Min(values))), math.Floor(power(slices.Max(values)))+1
	for p := low; p <= high; p++ {
		ticks = append(ticks, math.Pow(10, p))
	}
	return ticks, func(v float64) float64 { return (power(v) - low) / (high - low) }
}
