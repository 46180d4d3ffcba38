"""Column layouts of known export formats: Shopify, WooCommerce, Google Merchant, Omeka S and IIIF."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class ColumnLayout:
    name: str
    # Comma-separated column names by column kind. They take precedence over COLUMN_ALIASES. Kinds without the
    # "own_" prefix are also recognised in any other layout.
    names: Mapping[str, str] = field(default_factory=dict)
    # A metadata file has this layout if it has a column from each of these comma-separated lists.
    required: tuple[str, ...] = ()
    # Whether several rows can describe one product.
    has_variants: bool = False
    # Path of a product URL, used in the link pattern hint.
    link_path: str = ""


GENERIC_LAYOUT = ColumnLayout("")

SHOPIFY = ColumnLayout(
    "Shopify",
    {
        "own_product": "handle, url handle",
        "own_option": "option1 value",
        "own_tracker": "variant inventory tracker, inventory tracker, variants inventory management",
        "own_image_position": "image position",
        "former_price": "variant compare at price, variants compare at price",
        "stock": "variant inventory quantity, variants inventory quantity",
        "backorders": (
            "variant inventory policy, continue selling when out of stock, variants inventory policy"
        ),
        "image": "variant image url",
        "published": "published on online store",
    },
    required=(
        "handle, url handle",
        "url handle, body html, variant sku, variant price, variant inventory qty, variants price, "
        "image src, "
        "option1 value, product image url, compare at price, inventory quantity, published on online store",
    ),
    has_variants=True,
    link_path="products/{Handle}",
)

# In English, German, French, Spanish, Dutch and Indonesian, with the wording of earlier versions.
_WOOCOMMERCE_NAMES = {
    "own_id": "id",
    "own_parent": "parent, ubergeordnetes produkt, superior, hoofd, induk",
    "own_type": "type, typ, tipo, tipe",
    "identifier": "sku, artikelnummer, ugs",
    "published": "published, veroffentlicht, publie, publicado, gepubliceerd, diterbitkan, telah terbit",
    "status": (
        "visibility in catalog, visibility in catalogue, sichtbarkeit im katalog, "
        "visibilite dans le catalogue, "
        "visibilidad en el catalogo, zichtbaarheid in catalogus, visibilitas di katalog"
    ),
    "short_description": (
        "short description, kurzbeschreibung, description courte, descripcion corta, korte beschrijving, "
        "korte omschrijving, deskripsi singkat"
    ),
    "sale_start": (
        "date sale price starts, datum an dem der angebotspreis beginnt, datum an dem angebotspreis beginnt, "
        "date de debut de promo, dia en que empieza el precio rebajado, startdatum actieprijs, "
        "tanggal harga obral dimulai"
    ),
    "sale_end": (
        "date sale price ends, datum an dem der angebotspreis endet, datum an dem angebotspreis endet, "
        "date de fin de promo, dia en que termina el precio rebajado, einddatum actieprijs, "
        "tanggal harga obral berakhir"
    ),
    "availability": (
        "in stock, vorratig, en stock, en inventario, op voorraad, tersedia, ada stok, stok tersedia"
    ),
    "stock": "stock, bestand, lager, inventario, voorraad, stok",
    "backorders": (
        "backorders allowed, lieferruckstande erlaubt, ruckstande erlaubt, "
        "autoriser les commandes de produits en rupture, permitir reservas de productos agotados, "
        "nabestellingen toestaan"
    ),
    "sale_price": "sale price, angebotspreis, tarif promo, precio rebajado, actieprijs, harga obral",
    "former_price": (
        "regular price, regularer preis, tarif regulier, precio normal, reguliere prijs, harga normal"
    ),
    "motifs": "tags, schlagworter, schlagworte, etiquettes, etiquetas, tag",
    "image": "images, bilder, imagenes, afbeeldingen, gambar gambar",
    "link": "external url, externe url, url externe, url externa, url eksternal",
    "maker": "brands, marken, marques, marcas, merken, merek",
}
WOOCOMMERCE = ColumnLayout(
    "WooCommerce",
    _WOOCOMMERCE_NAMES,
    required=(
        ", ".join(_WOOCOMMERCE_NAMES[name] for name in ("former_price", "own_parent")),
        ", ".join(_WOOCOMMERCE_NAMES[name] for name in ("availability", "published", "own_type")),
        f"{_WOOCOMMERCE_NAMES['identifier']}, {_WOOCOMMERCE_NAMES['former_price']}",
    ),
    has_variants=True,
    link_path="?p={ID}",
)
# A full export has its columns in this order in every language. Newer ones have a barcode after the SKU.
WOOCOMMERCE_COLUMN_ORDER = (
    "own_id own_type identifier title published - status short_description description sale_start sale_end "
    "tax_status - availability stock - backorders - weight - - height - - sale_price former_price - motifs - "
    "image - - own_parent - - - link"
)

GOOGLE = ColumnLayout(
    "Google Merchant feed",
    {
        "own_product": "item group id",
        "own_id": "id",
        "sale_period": "sale price effective date",
    },
    required=("id", "image link, item group id", "availability, price"),
    has_variants=True,
)

OMEKA = ColumnLayout("Omeka S", {"key": "o:id", "published": "o:is_public"}, ("o:id",))

IIIF = ColumnLayout("IIIF", {"own_extra": "attribution"}, required=("manifest", "images"))

LAYOUTS = (SHOPIFY, WOOCOMMERCE, GOOGLE, OMEKA, IIIF)
