package keyfunc_test

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/uuid"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/keyfunc"
)

const (
	form      = "application/x-www-form-urlencoded"
	multipart = "multipart/form-data; boundary=b"
)

func post(query, contentType, body string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
	r.URL.RawQuery = query
	r.Header.Set("Content-Type", contentType)
	return r
}

func parts(ids ...string) string {
	var body strings.Builder
	for _, id := range ids {
		body.WriteString("--b\r\nContent-Disposition: form-data; name=\"id\"\r\n\r\n" + id + "\r\n")
	}
	return body.String() + "--b--\r\n"
}

func keyOf(value keyfunc.Value[*http.Request], r *http.Request) distlock.Key {
	return keyfunc.Each(stock, value)(r.Context(), r)
}

func TestSelectorsGiveTheKeyOrTheCauseAndLeaveTheBody(t *testing.T) {
	type event struct {
		At   time.Time
		UUID uuid.UUID
		Paid bool
	}
	var (
		query, field = keyfunc.Query("id"), keyfunc.Form("id")
		id, items    = keyfunc.JSON(orderID), keyfunc.JSON(itemIDs)
		gift         = keyfunc.JSON(func(o *order) int64 { return o.Gift.ID })
		coupon       = keyfunc.JSON(func(o order) *string { return o.Coupon })
		at           = keyfunc.JSON(func(e event) time.Time { return e.At })
		guid         = keyfunc.JSON(func(e event) uuid.UUID { return e.UUID })
		paid         = keyfunc.JSON(func(e event) bool { return e.Paid })
		k42          = stock.Key(42)
	)
	for name, c := range map[string]struct {
		value                    keyfunc.Value[*http.Request]
		query, contentType, body string
		want                     any
	}{
		"query":                        {query, "id=%2042", "", "", k42},
		"query spelt twice":            {query, "id=42&id=042", "", "", k42},
		"query with two values":        {query, "id=42&id=43", "", "", "repeated with different"},
		"query with an empty twin":     {query, "id=&id=42", "", "", "repeated with different"},
		"query missing":                {query, "ID=42", form, "id=42", `query parameter "id" is missing`},
		"query blank":                  {query, "id=+", "", "", "is empty"},
		"query with a hidden value":    {query, "id=42&a=1;id=43", "", "", "malformed"},
		"query contradicted by form":   {query, "id=42", form, "id=43", "repeated with different"},
		"query beside curl's JSON":     {query, "id=42", form, `{"a":"5%;"}`, k42},
		"query too long":               {query, "id=" + strings.Repeat("x", 9000), "", "", "8 KiB"},
		"form":                         {field, "", "Application/X-WWW-Form-Urlencoded; charset=UTF-8", "a=b&id=042\r\n", k42},
		"form in the query":            {field, "id=42", "application/json", "{}", k42},
		"form contradicted by query":   {field, "id=43", form, "id=42", "repeated with different"},
		"form missing":                 {field, "", form, "a=b", `form field "id" is missing`},
		"form malformed":               {field, "", form, "id=42&a=%", "malformed"},
		"multipart":                    {field, "id=42", multipart, parts("+42"), k42},
		"multipart with two values":    {field, "", multipart, parts("42", "43"), "repeated with different"},
		"multipart cut short":          {field, "", multipart, parts("42")[:52], "malformed"},
		"JSON":                         {id, "", "", ` {"id": 42} `, k42},
		"JSON as a struct reads it":    {id, "", "", `{"id":1,"ID":42}`, k42},
		"JSON zero":                    {id, "", "", `{"id":0}`, stock.Key(0)},
		"JSON missing":                 {id, "", "", `{"other":1}`, "missing or null"},
		"JSON null":                    {id, "", "", `{"id":null}`, "missing or null"},
		"JSON of another type":         {id, "", "", `{"id":"42"}`, `key: the JSON field "id" has the wrong type or is out of range: string`},
		"JSON of another shape":        {id, "", "", `[42]`, "key: the body is the wrong kind of JSON: array"},
		"JSON element missing":         {keyfunc.JSON(func(o order) int64 { return o.Items[1].ID }), "", "", `{"items":[{"id":2}]}`, "missing or null"},
		"JSON twice":                   {id, "", "", `{"id":42}{"id":43}`, "not the JSON expected"},
		"JSON empty":                   {id, "", "", "", "body is empty"},
		"JSON with a mark":             {id, "", "", "\uFEFF{\"id\":42}", "byte order mark"},
		"JSON nested zero":             {gift, "", "", `{"gift":{"id":0}}`, stock.Key(0)},
		"JSON nested missing":          {gift, "", "", `{"gift":{}}`, "missing or null"},
		"JSON parent missing":          {gift, "", "", `null`, "missing or null"},
		"JSON pointer missing":         {coupon, "", "", `{}`, "missing or null"},
		"JSON list":                    {items, "", "", `{"items":[{"id":2},{"id":0}]}`, distlock.Each(stock, 0, 2)},
		"JSON list with a gap":         {items, "", "", `{"items":[{"id":2},{}]}`, "missing or null"},
		"JSON list empty":              {items, "", "", `{"items":[]}`, "empty"},
		"JSON time missing":            {at, "", "", `{}`, "missing or null"},
		"JSON UUID missing":            {guid, "", "", `{}`, "missing or null"},
		"JSON nil UUID":                {guid, "", "", `{"uuid":"` + uuid.Nil.String() + `"}`, stock.Key(uuid.Nil)},
		"JSON false":                   {paid, "", "", `{"paid":false}`, stock.Key(false)},
		"JSON bool missing":            {paid, "", "", `{}`, "missing or null"},
		"JSON at the limit":            {id, "", "", `{"id":42}` + strings.Repeat(" ", keyfunc.MaxBody-9), k42},
		"JSON over the limit":          {id, "", "", `{"id":42}` + strings.Repeat(" ", keyfunc.MaxBody-8), "over the limit of 1048576"},
		"form over the limit":          {field, "", form, "id=42&a=" + strings.Repeat("x", keyfunc.MaxBody), "over the limit"},
		"form beside a large non-form": {field, "id=42", "image/png", strings.Repeat("x", 2*keyfunc.MaxBody), k42},
	} {
		t.Run(name, func(t *testing.T) {
			for _, length := range []int64{int64(len(c.body)), -1, 2} /* true, unknown, and before inflation */ {
				r := post(c.query, c.contentType, c.body)
				r.ContentLength = length
				expect(t, keyOf(c.value, r), c.want)
				expect(t, keyOf(c.value, r), c.want) // as a second selector sees it
				if body, err := io.ReadAll(r.Body); err != nil || string(body) != c.body {
					t.Errorf("the handler read %d of %d bytes (%v)", len(body), len(c.body), err)
				}
			}
		})
	}
}

func TestAFormThatMiddlewareHasParsedStillCounts(t *testing.T) {
	r := post("id=42", form, "id=43")
	r.FormValue("token")
	expect(t, keyOf(keyfunc.Query("id"), r), "repeated with different")
	r = post("", multipart, parts("42"))
	r.FormValue("token")
	expect(t, keyOf(keyfunc.Form("id"), r), stock.Key(42))
}

func TestHeader(t *testing.T) {
	r, tenant := post("", "", ""), keyfunc.Header("x-tenant")
	expect(t, keyOf(tenant, r), `header "X-Tenant" is missing`)
	r.Header.Add("X-Tenant", "42")
	expect(t, keyOf(tenant, r), stock.Key(42))
	r.Header.Add("X-Tenant", "43")
	expect(t, keyOf(tenant, r), "repeated with different")
	expect(t, keyOf(keyfunc.Header("host"), r), stock.Key("example.com"))
}

func TestPathTellsAMiswiredRouteFromAnEmptyID(t *testing.T) {
	r, id := post("", "", ""), keyfunc.Path("id")
	for pattern, miswired := range map[string]bool{"": true, "/buy/{sku}": true, "/buy/{id...}": false, "/{id:.*}": false} {
		r.Pattern = pattern
		if err := keyOf(id, r).Err(); err == nil || errors.Is(err, keyfunc.ErrMiswired) != miswired {
			t.Errorf("pattern %q gave %v", pattern, err)
		}
	}
	r.SetPathValue("id", "042")
	expect(t, keyOf(id, r), stock.Key(42))
}

func TestPathValueIsDecodedExactlyOnce(t *testing.T) {
	for _, c := range []struct{ target, routerGives, want string }{
		{"/buy/a%40b", "a@b", "a@b"},
		{"/buy/a%40b", "a%40b", "a@b"},
		{"/buy/a%2540b", "a%40b", "a%40b"},
		{"/%62uy/%2525", "%25", "%25"},
		{"/%62uy/a%2540b", "a%2540b", "a%40b"},
	} {
		r := httptest.NewRequest(http.MethodPost, c.target, nil)
		r.SetPathValue("id", c.routerGives)
		expect(t, keyOf(keyfunc.Path("id"), r), stock.Key(c.want))
	}
}

func TestAFailedReadKeepsItsCauseOutOfTheText(t *testing.T) {
	cause := errors.New("read tcp 192.0.2.1:80: reset")
	_, err := keyfunc.Body(httptest.NewRequest(http.MethodPost, "/", iotest.ErrReader(cause)))
	if !errors.Is(err, cause) || strings.Contains(err.Error(), "192.0.2.1") {
		t.Errorf("got %v", err)
	}
}

func FuzzTheKeyIsForTheFieldThatTheHandlerReads(f *testing.F) {
	f.Add("id=1", form, "id=01")
	f.Add("id=1&id=2", "", "")
	f.Add("id=1", form+";;", "id=2")
	f.Add("id=1", multipart, parts("2"))
	f.Add("", multipart, parts("2"))
	f.Fuzz(func(t *testing.T, query, contentType, body string) {
		for _, value := range []keyfunc.Value[*http.Request]{keyfunc.Query("id"), keyfunc.Form("id")} {
			r := post(query, contentType, body)
			key := keyOf(value, r)
			if read := r.FormValue("id"); key.Err() == nil && key != stock.Key(read) {
				t.Errorf("the handler read %q, which is not the key's", read)
			}
		}
	})
}

func FuzzTheKeyIsForTheJSONThatTheHandlerDecodes(f *testing.F) {
	for _, body := range []string{`{"id":0}`, `{}`, `{"id":1,"Id":null}`, `{"id":1} 2`, `{"iD":3,"id":4}`} {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		r := post("", "", body)
		key := keyOf(keyfunc.JSON(orderID), r)
		read := order{ID: 7} // the handler's default
		if err := json.NewDecoder(r.Body).Decode(&read); key.Err() == nil && (err != nil || key != stock.Key(read.ID)) {
			t.Errorf("the handler read %d (%v), which is not the key's", read.ID, err)
		}
	})
}
