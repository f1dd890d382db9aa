package main

import (
	"encoding/json"
	"net/http"
	"os"
	"strconv"
	"time"

	"example.com/faults/account"
	"example.com/faults/billing"
	"example.com/faults/booking"
	"example.com/faults/inventory"
	"example.com/faults/search"
	"example.com/faults/travelers"
	"example.com/faults/trips"
)

// app holds the services that the handlers share.
type app struct {
	bookings *booking.Service
	cabins   *inventory.Cabins
	hotels   *inventory.Hotels
	loyalty  account.Loyalty
	wallets  account.Wallets
	vault    *travelers.Vault
	invoices *billing.Invoices
	trips    trips.Repository
}

func newApp(upstream string, volume *os.File) *app {
	return &app{
		bookings: booking.NewService(upstream), cabins: inventory.NewCabins(), hotels: inventory.NewHotels(),
		vault: travelers.NewVault(volume), invoices: billing.NewInvoices(),
	}
}

func (a *app) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /api/bookings", a.createBooking)
	mux.HandleFunc("GET /api/flights/{id}/seats", a.listSeats)
	mux.HandleFunc("POST /api/loyalty/points", a.earnPoints)
	mux.HandleFunc("GET /api/search", a.findFlights)
	mux.HandleFunc("GET /api/trips/{id}", a.showTrip)
	mux.HandleFunc("GET /api/dashboard", a.home)
	mux.HandleFunc("GET /api/quotes", a.compare)
	mux.HandleFunc("GET /api/recommendations", a.inspire)
	mux.HandleFunc("GET /api/profile", a.me)
	mux.HandleFunc("POST /api/wallets/transfer", a.sendCredit)
	mux.HandleFunc("POST /api/manifests", a.importManifest)
	mux.HandleFunc("GET /api/invoices/{id}", a.showInvoice)
	mux.HandleFunc("POST /api/checkin", a.checkIn)
	mux.HandleFunc("GET /api/hotels", a.listHotels)
	mux.HandleFunc("POST /api/documents", a.upload)
	mux.HandleFunc("GET /api/itineraries/{id}/pdf", a.printItinerary)
	mux.Handle("GET /api/partner/commissions", withQuota(withAudit(http.HandlerFunc(a.commissions))))

	mux.HandleFunc("POST /api/bookings/preview", a.previewBooking)
	mux.HandleFunc("GET /api/trips", a.listTrips)
	mux.HandleFunc("GET /api/wallets/{id}", a.showWallet)
	mux.HandleFunc("GET /api/legacy/invoices/{id}", a.showLegacyInvoice)
	mux.HandleFunc("GET /api/reports/annual", a.annualReport)
	mux.Handle("GET /api/flights/{id}/seatmap", page(240))
	mux.Handle("GET /api/loyalty/tiers", page(60))
	mux.Handle("GET /api/search/suggest", page(150))
	mux.Handle("GET /api/dashboard/settings", page(260))
	mux.Handle("GET /api/quotes/saved", page(250))
	mux.Handle("GET /api/profile/photo", page(110))
	mux.Handle("GET /api/manifests/template", page(60))
	mux.Handle("GET /api/checkin/status", page(60))
	mux.Handle("GET /api/hotels/featured", page(280))
	mux.Handle("GET /api/documents/types", page(80))
	mux.Handle("GET /api/refunds/policy", page(200))
	return withRecovery(withRequestID(mux))
}

func (a *app) createBooking(w http.ResponseWriter, r *http.Request) {
	reply(w, "booked", a.bookings.Create(r.Context()))
}

func (a *app) previewBooking(w http.ResponseWriter, r *http.Request) {
	reply(w, a.bookings.Preview(), nil)
}

func (a *app) listSeats(w http.ResponseWriter, r *http.Request) {
	reply(w, a.cabins.Available(number(r.PathValue("id"))), nil)
}

func (a *app) earnPoints(w http.ResponseWriter, r *http.Request) {
	reply(w, a.loyalty.Earn(250), nil)
}

func (a *app) findFlights(w http.ResponseWriter, r *http.Request) {
	reply(w, search.Flights(number(r.FormValue("page"))), nil)
}

func (a *app) showTrip(w http.ResponseWriter, r *http.Request) {
	reply(w, a.trips.Detail(number(r.PathValue("id"))), nil)
}

func (a *app) listTrips(w http.ResponseWriter, r *http.Request) { reply(w, a.trips.Recent(), nil) }

func (a *app) home(w http.ResponseWriter, r *http.Request) { reply(w, trips.Overview(), nil) }

func (a *app) compare(w http.ResponseWriter, r *http.Request) {
	best, err := search.Cheapest(r.Context())
	reply(w, best, err)
}

func (a *app) inspire(w http.ResponseWriter, r *http.Request) { reply(w, search.Ideas(), nil) }

func (a *app) me(w http.ResponseWriter, r *http.Request) {
	reply(w, account.Load(number(r.FormValue("user"))), nil)
}

func (a *app) sendCredit(w http.ResponseWriter, r *http.Request) {
	n := number(r.FormValue("n"))
	reply(w, "sent", a.wallets.Send(n, n+1, 5))
}

func (a *app) showWallet(w http.ResponseWriter, r *http.Request) {
	reply(w, a.wallets.Balance(number(r.PathValue("id"))), nil)
}

func (a *app) importManifest(w http.ResponseWriter, r *http.Request) {
	n, err := travelers.Import(number(r.FormValue("flight")))
	reply(w, n, err)
}

func (a *app) showInvoice(w http.ResponseWriter, r *http.Request) {
	text, err := a.invoices.Render(number(r.PathValue("id")))
	reply(w, text, err)
}

func (a *app) showLegacyInvoice(w http.ResponseWriter, r *http.Request) {
	text, err := billing.FromMainframe(number(r.PathValue("id")))
	reply(w, text, err)
}

func (a *app) checkIn(w http.ResponseWriter, r *http.Request) {
	reply(w, travelers.CheckIn(number(r.FormValue("ticket"))), nil)
}

func (a *app) listHotels(w http.ResponseWriter, r *http.Request) {
	rooms, err := a.hotels.Vacancies(r.Context())
	reply(w, rooms, err)
}

func (a *app) upload(w http.ResponseWriter, r *http.Request) {
	reply(w, "stored", a.vault.Put([]byte("a scan of a passport")))
}

func (a *app) printItinerary(w http.ResponseWriter, r *http.Request) {
	reply(w, trips.Print(number(r.PathValue("id"))), nil)
}

func (a *app) commissions(w http.ResponseWriter, r *http.Request) {
	reply(w, billing.Commissions(), nil)
}

func (a *app) annualReport(w http.ResponseWriter, r *http.Request) {
	reply(w, billing.YearInReview(), nil)
}

// page serves content that takes so many milliseconds to fetch.
type page time.Duration

func (p page) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	time.Sleep(time.Duration(p) * time.Millisecond)
	reply(w, r.URL.Path, nil)
}

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return max(n, 0)
}

func reply(w http.ResponseWriter, body any, err error) {
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	json.NewEncoder(w).Encode(body)
}
