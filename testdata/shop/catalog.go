package main

import (
	"net/http"
	"strings"
)

// product is something that the shop sells.
type product struct {
	ID    string `json:"id"`
	Name  string `json:"name"`
	Cents int    `json:"cents"`
}

var catalog = []product{
	{"kettle", "Gooseneck kettle", 4900},
	{"grinder", "Burr grinder", 12900},
	{"beans", "Coffee beans, 1 kg", 2400},
	{"filters", "Paper coffee filters", 600},
	{"mug", "Stoneware mug", 1500},
	{"scale", "Kitchen scale", 3200},
}

// handleProducts lists the catalog, or the part of it that matches ?q=.
func handleProducts(w http.ResponseWriter, r *http.Request) {
	writeJSON(w, http.StatusOK, searchCatalog(r.URL.Query().Get("q")))
}

// searchCatalog returns the products whose names contain text, in any case.
func searchCatalog(text string) []product {
	found := []product{}
	for _, p := range catalog {
		if strings.Contains(strings.ToLower(p.Name), strings.ToLower(text)) {
			found = append(found, p)
		}
	}
	return found
}

// findProduct looks a product up by its ID.
func findProduct(id string) (product, bool) {
	for _, p := range catalog {
		if p.ID == id {
			return p, true
		}
	}
	return product{}, false
}

// productIDs returns the ID of everything in the catalog.
func productIDs() []string {
	ids := make([]string, len(catalog))
	for i, p := range catalog {
		ids[i] = p.ID
	}
	return ids
}
