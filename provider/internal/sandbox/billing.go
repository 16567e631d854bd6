package sandbox

import (
	"slices"
	"time"

	"github.com/shopspring/decimal"
)

const (
	startingBalance = 10000
	// fundedHours is how long the balance must last for something new to be rented.
	fundedHours = 6
)

// A Bill says what the account pays for now. Amounts are in USD.
type Bill struct {
	Items  []Object        `json:"items"`
	Hourly decimal.Decimal `json:"hourly"`
	Spent  decimal.Decimal `json:"spent"`
}

// A ledger spends a prepaid balance as time passes.
type ledger struct {
	rates                    map[string]decimal.Decimal
	hourly, deposited, spent decimal.Decimal
	settled                  time.Time
}

func newLedger() ledger {
	return ledger{rates: map[string]decimal.Decimal{}, deposited: decimal.NewFromInt(startingBalance), settled: time.Now()}
}

func (l *ledger) settle() {
	at := time.Now()
	hours := decimal.NewFromInt(int64(at.Sub(l.settled))).Div(decimal.NewFromInt(int64(time.Hour)))
	l.spent, l.settled = l.spent.Add(l.hourly.Mul(hours)).Round(12), at
}

// charge sets what an object costs an hour from now on.
func (l *ledger) charge(id string, hourly decimal.Decimal) {
	l.settle()
	l.hourly = l.hourly.Sub(l.rates[id]).Add(hourly)
	l.rates[id] = hourly
}

func (l *ledger) stop(id string) {
	l.charge(id, decimal.Zero)
	delete(l.rates, id)
}

func (l *ledger) balance() decimal.Decimal {
	l.settle()
	return l.deposited.Sub(l.spent)
}

// checkFunds refuses a further hourly cost that the balance does not cover.
func (l *ledger) checkFunds(hourly decimal.Decimal) error {
	needed := l.hourly.Add(hourly).Mul(decimal.NewFromInt(fundedHours))
	if balance := l.balance(); balance.LessThan(needed) {
		return unprocessable("insufficient_balance", "the balance is %s USD, and %d hours cost %s USD",
			balance.StringFixed(2), fundedHours, needed).
			with(doc{"type": "account", "code": "insufficient_balance"})
	}
	return nil
}

func (s *Sandbox) bill() Bill {
	s.ledger.settle()
	items := slices.DeleteFunc(s.objects(), func(o Object) bool { return o.Hourly.IsZero() })
	return Bill{Items: items, Hourly: s.ledger.hourly, Spent: s.ledger.spent.Round(6)}
}

func (s *Sandbox) getBill(*request) (any, error) { return s.bill(), nil }

func (s *Sandbox) getAccount(*request) (any, error) {
	return doc{"id": stableID("account"), "email": "sandbox@example.org", "permissions": s.scopes}, nil
}

func (s *Sandbox) listBalances(r *request) (any, error) {
	const feature = "compute"
	if !matches(r.param("entitlementKey").text(), feature) {
		return doc{"items": []doc{}}, nil
	}
	balance := s.ledger.balance().Round(6)
	return doc{"items": []doc{{
		"featureKey": feature, "totalDepositedAmount": s.ledger.deposited, "usage": s.ledger.spent.Round(6),
		"balance": decimal.Max(balance, decimal.Zero), "overage": decimal.Max(balance.Neg(), decimal.Zero),
	}}}, nil
}
